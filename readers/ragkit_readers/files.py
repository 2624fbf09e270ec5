"""Open a file as text or as an archive, within limits."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ragkit import InputError, ReadError
from ragkit.reader import check_size

# Those that files are saved in. Each rarer one would win more wrong guesses than right ones.
_ENCODINGS = """
    ascii utf-8 utf-8-sig utf-16 utf-16-be utf-16-le utf-32 utf-32-be utf-32-le
    cp874 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258
    iso8859-1 iso8859-2 iso8859-5 iso8859-6 iso8859-7 iso8859-9 iso8859-13 iso8859-15
    cp850 cp852 cp866 mac-roman mac-cyrillic koi8-r koi8-u
    big5hkscs cp932 cp949 euc_jis_2004 gb18030 iso2022_jp_2
""".split()  # noqa: SIM905
# Lines of ASCII with a digit, unless a # or < may declare the encoding there; and cells that are numbers.
_FIGURES = re.compile(rb'^(?:(?=.*\d)[\t -"$-;=-~]++\r?\n)++|(?<=[\t\n,;|])[\t ,-;|]{4,}', re.MULTILINE)
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # the container of old Office formats, and of encrypted new ones
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_MAX_COMPRESSION, _HARMLESS_BYTES = 200, 20_000_000  # real XML shrinks some 10 to 50 times


def read_text(path: Path, encoding: str | None, max_bytes: int) -> str:
    """With plain line ends, and no byte order mark or NUL."""
    check_size(path, max_bytes)
    return decode(path.read_bytes(), encoding, path.name)


def decode(data: bytes, encoding: str | None, name: str) -> str:
    from chardet import detect

    # Not charset-normalizer, which takes about one valid UTF-8 file in a hundred for something else.
    guess = partial(detect, max_bytes=len(data) + 1, prefer_superset=True, include_encodings=_ENCODINGS)
    # A table's figures would outweigh its few accented words, and make it pass for Chinese or Thai.
    found = encoding or guess(_FIGURES.sub(lambda figures: b" " * len(figures[0]), data))["encoding"]
    try:  # what was detected decodes all but a last character that is cut short
        text = data.decode(found or "utf-8", "replace" if found and not encoding else "strict")
    except (LookupError, TypeError):
        raise InputError(f"{encoding!r} is not the name of an encoding") from None
    except UnicodeError as error:
        raise ReadError(f"{name} is not text: {error}") from error
    return re.sub(r"\r\n?", "\n", text.replace("\0", "").removeprefix("\ufeff"))


@contextmanager
def reading(path: Path, kind: str, max_bytes: int) -> Iterator[None]:
    """Refuse a file that is too large, packed or unpacked, and name the cause if its parser fails."""
    check_size(path, max_bytes)
    try:
        if zipfile.is_zipfile(path):
            _check_archive(path, max_bytes)
        yield
    except (ReadError, PermissionError):
        raise
    except Exception as error:  # parsers raise all kinds
        data = path.read_bytes()
        if data.startswith(_COMPOUND_FILE) and _ENCRYPTED in data:
            raise encrypted(path) from error
        raise ReadError(f"{path.name} is damaged or not {kind}: {error}") from error


def encrypted(path: Path) -> ReadError:
    return ReadError(f"{path.name} is encrypted: index a copy that is not")


def _check_archive(path: Path, max_bytes: int) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise encrypted(path)
    limit = min(max_bytes, max(_HARMLESS_BYTES, _MAX_COMPRESSION * path.stat().st_size))
    if (size := sum(member.file_size for member in members)) > limit:
        raise ReadError(f"{path.name} is too large: it unpacks to {size:,} bytes, and the limit is {limit:,}")
