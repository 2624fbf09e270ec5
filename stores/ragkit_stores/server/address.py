"""A store's URL."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, unquote, urlsplit

from ragkit import InputError
from ragkit.store import without_secrets

DEFAULT_COLLECTION = "default"
_COLLECTION = re.compile(r"[A-Za-z0-9]([\w-]{0,38}[A-Za-z0-9])?", re.ASCII)
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True, repr=False)
class Address:
    base: str
    """Up to the query. Never to be shown."""
    options: dict[str, str]
    collection: str

    @classmethod
    def parse(cls, location: str, *, collection_in_path: bool) -> "Address":
        base, _, query = location.partition("?")
        # A ? in a password would cut the address short, and show the password's first half as a port.
        if "@" in query and "@" not in base and re.search(r"://[^/:]*:(?!\d+(/|$))", base):
            raise InputError("a password in a store's URL must be percent-encoded: %3F for ?")
        if not all("=" in pair for pair in query.split("&") if pair):
            raise InputError(
                "each option in a store's URL is name=value; in a password or key, write & as %26"
            )
        # Not the spelling of forms, where + is a space: API keys hold it.
        options = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
        named = options.pop("collection", None)
        scheme, _, rest = base.partition("://")
        user, at, place = rest.rpartition("@")
        if collection_in_path and not place.startswith("/"):
            place, _, in_path = place.partition("/")
            base, named = f"{scheme}://{user}{at}{place}", named or in_path.strip("/") or None
        collection = DEFAULT_COLLECTION if named is None else named
        if not _COLLECTION.fullmatch(collection):
            raise InputError(
                "a collection's name is up to 40 letters and digits, with - or _ between them, "
                f"not {collection!r}"
            )
        return cls(base, options, collection)

    def __str__(self) -> str:
        return f"{without_secrets(self.base)} (collection {self.collection})"

    def beside(self, collection: str) -> "Address":
        return replace(self, collection=collection)

    def endpoint(self, default_port: int) -> tuple[str, int]:
        try:
            url = urlsplit(without_secrets(self.base))
            if not url.hostname:
                raise ValueError("it has no host")
            return f"[{url.hostname}]" if ":" in url.hostname else url.hostname, url.port or default_port
        except ValueError as error:
            raise InputError(f"{self} is no URL of a server: {error}") from None

    @property
    def password(self) -> str | None:
        credentials, at, _ = self.base.partition("://")[2].rpartition("@")
        return unquote(credentials.partition(":")[2]) or None if at else None

    def api_key(self, variable: str) -> str | None:
        """From the URL, or else the environment, where a file's last newline often comes with it."""
        key = (self.options.get("api_key") or self.password or os.environ.get(variable, "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"the API key for {self} holds a character that no header may")
        return key or None

    def allow(self, known: Collection[str]) -> None:
        if unknown := self.options.keys() - known:
            raise InputError(f"{self} has no option {min(unknown)!r}; it has {', '.join(known)}")

    def flag(self, name: str, default: bool) -> bool:
        if (text := self.options.get(name, str(default)).lower()) not in _TRUTH:
            raise InputError(f"the option {name} is true or false, not {text!r}")
        return _TRUTH[text]

    def number(self, name: str) -> int | None:
        if (text := self.options.get(name)) is not None and not (text.isdecimal() and int(text)):
            raise InputError(f"the option {name} is a positive whole number, not {text!r}")
        return None if text is None else int(text)

    def uses_tls(self, default_port: int, has_key: bool) -> bool:
        """Unless told: if a key would otherwise cross the network in the clear."""
        host, port = self.endpoint(default_port)
        return self.flag("tls", port == 443 or (has_key and host not in ("localhost", "127.0.0.1", "[::1]")))

    def redacted(self, message: str, *others: str | None) -> str:
        """A client may quote the URL, or a piece of a password that it took for a host or a port."""
        raw = self.base.partition("://")[2].rpartition("@")[0].partition(":")[2]
        whole = [raw, self.password, *others, *map(self.options.get, ("password", "sslpassword", "api_key"))]
        pieces = [piece for piece in re.split(r"[/@:#%]", raw) if len(piece) > 2]
        for secret in sorted(filter(None, [*whole, *pieces]), key=len, reverse=True):
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", message)
        return message
