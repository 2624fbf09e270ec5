import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import WordEmbedder
from ragkit import Document, InputError, MiniLM, TextChunker


class Characters(WordEmbedder):
    """A tokenizer for which the blanks between pieces count too."""

    def count_tokens(self, text):
        return len(text)


def split(text, max_tokens=None, embedder=None, **options):
    return list(
        TextChunker(max_tokens, embedder=embedder or WordEmbedder()).split(Document("s", text, **options))
    )


PARTS = [
    "same words ",
    "Stop. ",
    "\n",
    "\n\n",
    "\r\n",
    "# Title\n",
    "Title\n=====\n",
    "```\n",
    "- ",
    "日本語。",
    "😀",
    " ",
    "x" * 90,
]


@pytest.mark.parametrize(
    "embedder", [WordEmbedder(), Characters(), MiniLM()], ids=["words", "characters", "minilm"]
)
@settings(max_examples=150)
@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=8), max_size=60).map("".join), st.integers(8, 40))
def test_chunks_fit_keep_their_offsets_and_lose_nothing(embedder, text, limit):
    position = 0
    for chunk in split(text, limit, embedder):
        assert text[chunk.start : chunk.end] == chunk.text == chunk.text.strip() != ""
        assert embedder.count_tokens(chunk.text) <= limit
        assert chunk.start >= position and not text[position : chunk.start].strip()
        position = chunk.end
    assert not text[position:].strip()


def test_paragraphs_stay_whole_and_long_ones_break_at_sentences():
    short, sentence = "one two three four five six", "This has five words, e.g. it."
    chunks = split(f"{short}\n\n{short}\n\n{short}\n\n" + " ".join([sentence] * 4), 16)
    assert [chunk.text for chunk in chunks] == [
        f"{short}\n\n{short}",
        f"{short}\n\n{sentence}",
        f"{sentence} {sentence}",
        sentence,
    ]


@pytest.mark.parametrize(
    ("text", "headings"),
    [
        ("intro\n\n# One ##\na\n## C#\nb", [None, "One", "C#"]),
        ("# Empty\n\n## Full\n\ntext", ["Full"]),
        ("=====\nTop\n=====\n\na\n\nSub\n---\nb\n\nDeep\n~~~~\nc", ["Top", "Sub", "Deep"]),
        ("# One\r\n\r\na\r\n\r\nTwo\r\n---\r\nb", ["One", "Two"]),
        ("# One\n```sh\n# a comment\n```\n\n~~~\n# another\n~~~\n# Two\nb", ["One", "Two"]),
        ("# A\n1. ```sh\n    # x\n    ```\n# B\nb\n```\nc\n```", ["A", "B"]),
        ("# A\n```never closed\n# B\nb", ["A", "B"]),
        ("---\ntitle: x\n---\n\ntext", [None]),
        ("a\n\n---\n\nb\nc\n---\n#hashtag", [None]),
    ],
)
def test_chunks_follow_headings(text, headings):
    assert [chunk.heading for chunk in split(text)] == headings


def test_a_heading_is_not_left_alone_before_a_full_paragraph():
    chunks = split("# Title\n\n" + "Five words are in here. " * 4, 22)
    assert chunks[0].text.startswith("# Title\n\nFive")


def test_headings_can_be_turned_off():
    assert [chunk.heading for chunk in split("a\n# b\nc", headings=False)] == [None]


def test_one_endless_word_is_bounded():
    assert max(len(chunk.text) for chunk in split("x" * 100_000)) <= 32 * 40


def test_chunks_never_outgrow_the_embedder():
    assert [len(chunk.text.split()) for chunk in split("word " * 50, 1000)] == [38, 12]


@pytest.mark.parametrize("limit", [0, 2, "9"])
def test_an_impossible_size_is_refused(limit):
    with pytest.raises(InputError):
        split("some words", limit)


def test_a_million_blank_lines_before_an_indented_one_are_passed_once():
    chunks = TextChunker(embedder=WordEmbedder()).split(Document("a", "a" + "\n" * 10**6 + " b" * 30))
    assert [chunk.text for chunk in chunks] == ["a", " ".join("b" * 30)]
