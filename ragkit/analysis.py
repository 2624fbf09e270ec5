"""The keyword analyser: text to search terms, the same for every store."""

import threading
import unicodedata

import regex
import Stemmer

__all__ = ["ANALYSER", "STOP_WORDS", "query_terms", "terms", "word_terms", "words"]

ANALYSER = "unicode-1"  # recorded in each store; any change to the terms below needs a new name

STOP_WORDS = frozenset(
    """a about am an and are as at be been being but by can could did do does for from had has have he her him
    his how i if in into is it its me my of on or our s she should so such t than that the their them then
    there these they this those to us was we were what when where which who whom why will with would you your
    """.split()  # noqa: SIM905
)

# Scripts that put no spaces between words, or join particles to them.
_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    r"&&[\p{L}\p{N}\p{M}]]"
)
_PART = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+"
_RUN = regex.compile(rf"({_UNSPACED}+)|({_PART}(?:(?:_+|\.|::){_PART})*(?:\+\+|#(?!\w))?)", regex.V1)
_JOINERS = regex.compile(r"[_.:+#]+")
_MAX_JOINTS = 20
_HUMPS = regex.compile(r"(?<=\p{Ll}{2})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})", regex.V1)
# Accents, the optional vowel marks of Hebrew and Arabic, and invisible characters. Other marks are letters.
_IGNORED = regex.compile(r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u0652\u0670\p{DI}]")
_PUNCTUATION = b"!\"$%&'()*,-/;<=>?@[\\]^`{|}~"  # all that never joins the parts of an identifier
_SEPARATORS = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_local = threading.local()  # a stemmer must not be shared between threads


def terms(text: str) -> list[str]:
    """The terms under which a text is indexed."""
    return [term for word in words(text) for term in word_terms(word.decode())]


def words(text: str) -> list[bytes]:
    """The text cut where no term can span, in UTF-8. Words repeat, so an indexer analyses each only once."""
    return text.encode(errors="replace").translate(_SEPARATORS).split()


def query_terms(query: str) -> list[str]:
    """The terms that a query looks for: stop words count only if it has nothing else.

    A whole identifier counts once more for each joint, so that it outweighs its scattered parts.
    """
    joints = ((term, len(_JOINERS.findall(term))) for term in terms(query))
    found = [term for term, count in joints for _ in range(1 + min(count, _MAX_JOINTS))]
    return [term for term in found if term not in STOP_WORDS] or found


def word_terms(word: str) -> list[str]:
    """The terms of one word. They never depend on its neighbours.

    An identifier such as `os.path.join` or `getUser` gives its parts and itself. Text in an unspaced script
    gives each character and each pair.
    """
    if not word.isascii():
        word = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", word)))
    elif (bare := word.strip(".:")).isalnum() and (bare[1:].islower() or bare.isupper() or bare.isdigit()):
        return [_stem(bare.lower())]  # nearly every word, without a regular expression
    found: list[str] = []
    for unspaced, spaced in _RUN.findall(word):
        if unspaced:
            found += [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
            continue
        parts = [part for piece in _JOINERS.split(spaced) if piece for part in _HUMPS.split(piece)]
        found += [_stem(_fold(part)) for part in parts]
        if parts != [spaced]:
            found.append(_stem(_fold(spaced)))
    return found


def _fold(word: str) -> str:
    return word.lower() if word.isascii() else word.casefold().translate(_STROKES)


def _stem(word: str) -> str:
    if word in STOP_WORDS or not word.isalpha():
        return word
    if not hasattr(_local, "stem"):
        _local.stem = Stemmer.Stemmer("english", 0).stemWord
    stem: str = _local.stem(word)
    # "cans" must not be taken for the stop word "can".
    return word if stem in STOP_WORDS else stem
