import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import write_pdf
from ragkit import InputError, ReadError
from ragkit.reader import by_extension
from ragkit_readers.html import HtmlReader
from ragkit_readers.markdown import MarkdownReader
from ragkit_readers.pdf import PdfReader
from ragkit_readers.text import TextReader

FRENCH = "Le congé parental dure seize semaines.\nIl est accordé dès la première année, où que l'on soit né."


def test_the_readers_are_plug_ins():
    readers = by_extension()
    assert [type(readers[name]) for name in ("txt", "md", "html", "pdf")] == [
        TextReader,
        MarkdownReader,
        HtmlReader,
        PdfReader,
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "a.txt"
    path.write_text(FRENCH, encoding, newline=newline)
    (document,) = TextReader().read(path)
    assert (document.source, document.text) == (str(path.resolve()), FRENCH)


@pytest.mark.parametrize(
    "text", ["plain " * 100_000 + "é", "→ ✓ ★ 😀", "a ~{b~} c +AGE- d", "\x1b[31mred", ""], ids=len
)
def test_valid_utf8_is_never_taken_for_something_else(tmp_path, text):
    (tmp_path / "a.md").write_bytes(text.encode())
    assert [document.text for document in MarkdownReader().read(tmp_path / "a.md")] == [text]


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Datum;Größe;Stückpreis;Währung", "cp1252"),
        ("date;référence;quantité;devise", "cp1252"),
        ("day;sensor;mean °C;unit", "cp1252"),
        ("dzień;ilość;wartość;waluta", "cp1250"),
        ("дата;номер;сумма;валюта", "cp1251"),
        ("日付;番号;金額;通貨", "cp932"),
        ("日付;番号;金額;通貨", "utf-16"),
        ("Datum;Größe;Stückpreis;Währung", "utf-16-le"),
    ],
)
def test_rows_of_figures_do_not_hide_the_encoding_of_their_header(tmp_path, header, encoding):
    text = header + "".join(f"\n2024-03-{n % 28 + 1:02};AB-{n * 37};{n},{n % 97};EUR" for n in range(500))
    (tmp_path / "a.txt").write_text(text, encoding, newline="\r\n")
    assert next(TextReader().read(tmp_path / "a.txt")).text == text


@pytest.mark.parametrize("declaration", ["# coding: iso-8859-2", '<meta charset="iso-8859-2">'])
def test_a_declared_encoding_settles_what_the_text_cannot(tmp_path, declaration):
    (tmp_path / "a.txt").write_text(text := f"{declaration}\n5 ą\n", "iso-8859-2")
    assert next(TextReader().read(tmp_path / "a.txt")).text == text


def test_a_named_encoding_is_used(tmp_path):
    (tmp_path / "a.txt").write_bytes("ą".encode("cp1250"))
    assert next(TextReader("cp1250").read(tmp_path / "a.txt")).text == "ą"


def test_binary_and_oversized_files_are_refused(tmp_path):
    (tmp_path / "a.txt").write_bytes(bytes(range(256)) * 4)
    with pytest.raises(ReadError, match=r"a\.txt is not text"):
        list(TextReader().read(tmp_path / "a.txt"))
    with pytest.raises(ReadError, match="limit is 1,000"):
        list(TextReader(max_bytes=1000).read(tmp_path / "a.txt"))


def test_html_keeps_structure_and_loses_machinery():
    page = """<title>Tab</title><style>p {}</style><nav><a hidden>Home</a></nav>
        <h1>Big<br><em>news</em></h1><p>One <b>bold</b>ly
        said &lt;ok&gt;.<!-- note --></p><script>alert(1)</script>
        <ul><li><p>first</p><li>second</ul><pre># code\n  indented</pre>
        <table><tr><th>name<th>age<tr><td>Ana<td>31</table>"""
    assert HtmlReader().convert(page) == (
        "# Tab\n\n# Big news\n\nOne boldly said <ok>.\n\n- first\n\n- second\n\n"
        "```\n# code\n  indented\n```\n\n| name: Ana | age: 31"
    )
    assert HtmlReader(drop="p").convert("<title>Tab</title><p>a</p>b") == "# Tab\n\nb"
    assert HtmlReader().convert('<script src="a.js"/><p hidden="until-found">kept') == "kept"
    assert HtmlReader().convert("<pre>a<br>b\n<div>c</div><div>d</div></pre>") == "```\na\nb\nc\nd\n```"
    assert HtmlReader().convert("<div>" * 3000 + "deep") == "deep"


TAGS = [
    "<p>",
    "</p>",
    "<div>",
    "<li>",
    "<h2>",
    "</h2>",
    "<pre>",
    "</pre>",
    "<br>",
    "<b>",
    "<script>no</script>",
    "\n",
]


@given(st.lists(st.sampled_from(TAGS), max_size=20))
def test_html_keeps_every_word_in_order(tags):
    text = HtmlReader().convert("".join(f"{tag} w{n} " for n, tag in enumerate(tags)))
    assert [word for word in text.split() if word.isalnum()] == [f"w{n}" for n in range(len(tags))]


def test_pdf_pages_count_from_one_past_blank_ones(tmp_path):
    pages = PdfReader().read(write_pdf(tmp_path / "a.pdf", ["first\nline", "", "third"]))
    assert [(page.metadata, page.text) for page in pages] == [
        ({"page": 1}, "first\nline"),
        ({"page": 3}, "third"),
    ]


def test_unreadable_pdfs_name_their_cause(tmp_path):
    (tmp_path / "damaged.pdf").write_bytes(write_pdf(tmp_path / "a.pdf", ["text"]).read_bytes()[:200])
    write_pdf(tmp_path / "encrypted.pdf", ["secret"], password="open")
    write_pdf(tmp_path / "scan.pdf", [""])
    for cause in ("damaged", "encrypted", "scan"):
        with pytest.raises(ReadError, match=rf"{cause}\.pdf .*{cause}"):
            list(PdfReader().read(tmp_path / f"{cause}.pdf"))
    assert next(PdfReader(password="open").read(tmp_path / "encrypted.pdf")).text == "secret"


def test_a_last_character_that_is_cut_short_costs_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_bytes(("日本語の文" * 20).encode()[:-1])
    assert next(TextReader().read(tmp_path / "a.txt")).text == ("日本語の文" * 20)[:-1] + "\ufffd"


@pytest.mark.parametrize(
    ("option", "cause"),
    [({"drop": "p[["}, "CSS selector"), ({"max_bytes": "10MB"}, "max_bytes"), ({"encoding": 5}, "encoding")],
)
def test_a_bad_option_is_named(tmp_path, option, cause):
    (tmp_path / "a.html").write_text("<p>Hi")
    with pytest.raises(InputError, match=cause):
        list(HtmlReader(**option).read(tmp_path / "a.html"))


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ('<section id="navigation"><h2>Stars</h2><p>Steer.</section>', "## Stars\n\nSteer."),
        ("<header><ul><li>By <a href=x>Ana</a><li>3 March</ul></header>", "- By Ana\n- 3 March"),
        ("<div><p>Body<footer>Take 5 mg</footer></div>", "Body\n\nTake 5 mg"),
        ('<p>Dose<a href="#n">1</a></p><footer><p id="n">5 mg</footer>', "Dose^1\n\n5 mg"),
        ('See <a href="#s">refunds</a> too', "See refunds too"),
        ("<div>Body<footer><a href=x>Terms</a> | <a href=y>Jobs</a></footer></div>", "Body"),
        ("10<sup>6</sup> on the 1<sup>st</sup>", "10^6 on the 1st"),
        ("<title>News</title><h1>News</h1><nav>Menu</nav><p class=ad>Buy", "# News"),
    ],
    ids=range(8),
)
def test_html_tells_content_from_furniture(page, text):
    assert HtmlReader(drop=".ad").convert(page) == text
