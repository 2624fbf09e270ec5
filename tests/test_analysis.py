import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ids, random_vectors
from ragkit import Record
from ragkit.analysis import query_terms, terms, word_terms

TEXTS = {
    "accents": "Un café à Zürich, près de Łódź",
    "german": "Die Straße",
    "russian": "Москва большая",
    "chinese": "我们在北京工作",
    "near chinese": "北方的东京",
    "japanese": "東京タワーへ行きます",
    "hindi": "हिन्दी भाषा",
    "code": "call os.path.join, then handle ERR_4012 in getUserName()",
    "near code": "join the os path, err on 4012",
    "english": "The runners were running",
    "stop words": "To be or not to be",
    "ligature": "ﬁnancial co\u00adoperation",
    "cpp": "C++ is fast",
    "c": "C is fast",
}


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("CAFE zurich", "accents"),
        ("cafe\u0301", "accents"),
        ("lodz", "accents"),
        ("strasse", "german"),
        ("москва", "russian"),
        ("北京", "chinese"),
        ("ﾀﾜｰ", "japanese"),
        ("भाषा", "hindi"),
        ("os.path.join", "code"),
        ("err_4012", "code"),
        ("user name", "code"),
        ("getusername", "code"),
        ("runs", "english"),
        ("to be", "stop words"),
        ("financial", "ligature"),
        ("cooperation", "ligature"),
        ("c++", "cpp"),
    ],
)
def test_keyword_search_finds(store, query, best):
    store.upsert([Record(id, text) for id, text in TEXTS.items()], random_vectors(len(TEXTS)))
    assert ids(store.search_text(query, 1)) == [best]


def test_the_terms_are_those_that_stores_recorded():
    """If this changes, so must the analyser's name and the local store's cache suffix."""
    assert terms("The HTTPServer's os.path, 東京 naïve") == (
        ["the", "http", "server", "httpserver", "s", "os", "path", "os.path", "東", "京", "東京", "naiv"]
    )
    assert query_terms("What is the leave policy?") == ["leav", "polici"]


@given(st.text("abAB1.,(_'", max_size=8))
def test_the_shortcut_for_plain_words_changes_nothing(word):
    assert word_terms(word) == word_terms(word + "\u00ad")


def test_an_endless_identifier_is_not_repeated_for_each_joint():
    query = "x." * 5000 + "x"
    assert query_terms(query).count(query) == 21
