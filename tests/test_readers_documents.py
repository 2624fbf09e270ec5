import io
import zipfile
from contextlib import closing

import docx
import pptx
import pypdf
import pypdfium2
import pytest
from docx.oxml import parse_xml
from fpdf import FPDF
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from helpers import bytes_under, write_pdf
from ragkit import ReadError, TextChunker
from ragkit_readers import pdf, pdf_forms
from ragkit_readers.code import CodeReader
from ragkit_readers.docx import DocxReader
from ragkit_readers.epub import EpubReader
from ragkit_readers.html import HtmlReader
from ragkit_readers.markdown import MarkdownReader
from ragkit_readers.pdf import PdfReader
from ragkit_readers.pptx import PptxReader
from ragkit_readers.rst import RstReader

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def fill(table, rows):
    for at, row in enumerate(rows):
        for column, text in enumerate(row):
            table.cell(at, column).text = text
    return table


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_word_keeps_structure_notes_and_accepted_changes(tmp_path):
    document = docx.Document()
    document.add_heading("Leave", 2)
    paragraph = document.add_paragraph("It lasts ")
    document.add_comment(paragraph.runs, text="Check with legal")
    for xml in (
        "<w:del {}><w:r><w:delText>twelve</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>sixteen</w:t></w:r></w:ins>",
        "<w:sdt {}><w:sdtContent><w:r><w:tab/><w:t>weeks.</w:t></w:r></w:sdtContent></w:sdt>",
    ):
        paragraph._p.append(parse_xml(xml.format(W)))
    table = fill(document.add_table(3, 2), [["team", "name"], ["A", "Ana"], ["", "Bo"]])
    table.cell(1, 0).merge(table.cell(2, 0))
    document.sections[0].footer.paragraphs[0].text = "Internal"
    document.save(path := tmp_path / "a.docx")
    assert next(DocxReader().read(path)).text == (
        "## Leave\n\nIt lasts sixteen weeks.\n\n| team: A | name: Ana\n| team: A | name: Bo\n\n"
        "# Comments\n\nCheck with legal\n\n# Headers and footers\n\nInternal"
    )


def test_slides_have_their_groups_tables_charts_and_notes(tmp_path, index):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6])
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Results"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    fill(slide.shapes.add_table(2, 2, 0, 0, 9, 9).table, [["name", "age"], ["Ana", "31"]])
    data = CategoryChartData()
    data.categories = ["May", "June"]
    data.add_series("Sales", (3, 4))
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Smile"
    deck.save(path := tmp_path / "a.pptx")
    (document,) = PptxReader().read(path)
    assert (
        document.text
        == "Results\n\nGrouped\n\n| name: Ana | age: 31\n\n| Sales | May: 3 | June: 4\n\nNotes: Smile"
    )
    index.add(path)
    assert index.search("smile")[0].metadata.items() >= {"slide": 2, "heading": "Results"}.items()


BOOK = {
    "META-INF/container.xml": '<container xmlns="urn:c"><rootfile full-path="book/a.opf"/></container>',
    "book/a.opf": """<package xmlns="urn:p"><metadata><title xmlns="urn:dc">Tales</title></metadata><manifest>
        <item id="b" href="../b.xhtml"/><item id="a" href="text/first%20one.xhtml"/>
        <item id="n" href="n.xhtml" properties="nav"/></manifest>
        <spine><itemref idref="n"/><itemref idref="a"/><itemref idref="b"/></spine></package>""",
    "book/text/first one.xhtml": "<h1>One</h1><p>Once",
    "b.xhtml": "<footer>Twice</footer>",
}


def test_a_book_is_read_in_order(tmp_path):
    assert [
        (each.text, each.metadata) for each in EpubReader().read(write_zip(tmp_path / "a.epub", BOOK))
    ] == [
        ("# One\n\nOnce", {"chapter": 1, "title": "Tales"}),
        ("Twice", {"chapter": 2, "title": "Tales"}),
    ]


def test_each_unreadable_file_is_reported_and_the_rest_go_on(docs, index):
    causes = {"drm.epub": "encrypted", "a.doc": "unsupported type"}
    write_zip(
        docs / "drm.epub", BOOK | {"META-INF/encryption.xml": '<e><CipherReference URI="b.xhtml"/></e>'}
    )
    (docs / "a.doc").write_text("old")
    for extension in ("docx", "pptx", "xlsx", "epub"):
        (docs / f"junk.{extension}").write_text("not a zip")
        write_zip(docs / f"hollow.{extension}", {"a": "b"})
        write_zip(docs / f"bomb.{extension}", {"a.xml": " " * 21_000_000})
        (docs / f"locked.{extension}").write_bytes(
            b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le")
        )
        names = {
            "junk": "damaged",
            "hollow": "damaged",
            "bomb": "unpacks to 21,000,000",
            "locked": "encrypted",
        }
        causes |= {f"{name}.{extension}": cause for name, cause in names.items()}
    (docs / "~$open.docx").write_text("a lock")
    (docs / "node_modules").mkdir()
    (docs / "node_modules" / "a.js").write_text("var a")
    causes["node_modules"] = "dependencies"
    report = index.add(docs)
    told = report.failed | report.skipped
    assert (len(report.added), len(told), len(index.summary().sources)) == (2, len(causes), 2)
    assert [name for name, cause in causes.items() if cause not in told[str(docs / name)]] == []


def test_a_pdfs_outline_gives_headings_across_pages(tmp_path, index):
    book = FPDF()
    book.set_font("helvetica")
    for page in (["preface", "#Apples", "red", "#Pears", "green"], ["juicy", "#Plums", "blue"]):
        book.add_page()
        for line in page:
            if line.startswith("#"):
                book.start_section(line[1:])
            book.cell(text=line.replace("#", "1.2 "), new_x="LMARGIN", new_y="NEXT")
    book.output(str(path := tmp_path / "a.pdf"))
    index.add(path)
    found = [
        index.search(word, mode="keyword")[0].metadata
        for word in ("preface", "red", "green", "juicy", "blue")
    ]
    assert [each.get("heading") for each in found] == [None, "Apples", "Pears", "Pears", "Plums"]


WIDGET = "/Type/Annot/Subtype/Widget/Rect[0 0 9 9]"


def write_form(path, pages, *, listed=True):
    """A page's field is a widget's entries, or a parent's and then those of its widgets."""
    objects, tops, kids = ["", ""], [], []

    def add(entries):
        objects.append(entries)
        return f"{len(objects)} 0 R"

    for fields in pages:
        widgets = []
        for parent, *children in ([field] if isinstance(field, str) else field for field in fields):
            tops.append(add(WIDGET + parent))
            number, own = len(objects), [add(f"{WIDGET}/Parent {tops[-1]}{each}") for each in children]
            if own:
                objects[number - 1] = f"{parent}/Kids[{' '.join(own)}]"
            widgets += own or tops[-1:]
        kids.append(add(f"/Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Annots[{' '.join(widgets)}]"))
    objects[0] = "/Type/Catalog/Pages 2 0 R" + f"/AcroForm<</Fields[{' '.join(tops)}]>>" * listed
    objects[1] = f"/Type/Pages/Kids[{' '.join(kids)}]/Count {len(kids)}"
    body = "".join(f"{n} 0 obj<<{each}>>endobj\n" for n, each in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF")
    return path


@pytest.mark.parametrize("listed", [True, False])
def test_a_pdfs_filled_fields_are_read(tmp_path, listed):
    fields = [
        "/FT/Tx/T(f1)/TU(Name)/V<FEFF005A006F00EB>",
        "/FT/Tx/T(Empty)",
        "/FT/Tx/T(Heating)/V(Off)",
        "/FT/Btn/T(No)/V/Off/AS/Off",
        "/FT/Btn/T(Agreed)/V/Yes/AS/Yes/AP<</N<</Yes 2 0 R>>>>",
        "/FT/Btn/T(Send)/Ff 65536",
        "/FT/Sig/T(Signed)/V<</Type/Sig>>",
        "/FT/Ch/T(Land)/Opt[(Peru)[(TD)(Chad)]]/V[(TD)(Peru)]",
        "/FT/Btn/T(Pushed)/Ff 65536/AS/N",
        "/FT/Btn/T(Sex)/V/M#e4nnlich/AS/M?nnlich/AP<</N<</M#e4nnlich 2 0 R>>>>",
        "/FT/Tx/T(Odd)/V(by\\255te-)",
        "/FT/Btn/AS/Nameless",
        "/FT/Tx/T(Null)/V null/Opt 7/Parent 999 0 R",
        ["/FT/Btn/Ff 32768/T(Tea)/Opt[(black)(green)]/V/1", "/AS/Off", "/AS/1"],
        ["/FT/Btn/Ff 32768/T(Size)/V/L", "/AS/Off/AP<</N<</S 2 0 R>>>>", "/AS/L/AP<</N<</L 2 0 R>>>>"],
        ["/FT/Tx/T(Twice)/V(once)", "", ""],
        ["/T(home)", "/FT/Tx/T(town)/V(Lima)"],
    ]
    (page,) = PdfReader().read(write_form(tmp_path / "a.pdf", [fields], listed=listed))
    assert page.text.splitlines() == [
        *("Name: Zoë", "Heating: Off", "Agreed: Yes", "Land: Chad, Peru", "Sex: Männlich", "Odd: byte-"),
        *("Tea: green", "Size: L", "Twice: once", "home.town: Lima"),
    ]


@pytest.mark.parametrize("listed", [True, False])
def test_merged_copies_of_a_form_keep_their_own_values(tmp_path, listed):
    copies = [[f"/FT/Tx/T(Name)/V({n})", [f"/FT/Tx/T(Age)/V({n}0)", ""]] for n in (1, 2)]
    pages = PdfReader().read(write_form(tmp_path / "a.pdf", copies, listed=listed))
    assert [page.text for page in pages] == ["Name: 1\nAge: 10", "Name: 2\nAge: 20"]


def test_a_damaged_form_costs_only_its_fields(tmp_path, monkeypatch, caplog):
    writer = pypdf.PdfWriter(write_pdf(tmp_path / "a.pdf", ["Apply here"]))
    writer.add_annotation(0, {"/Subtype": "/Widget", "/Rect": [0, 0, 9, 9]})
    writer.write(tmp_path / "b.pdf")
    monkeypatch.setattr(pdf_forms, "PdfReader", lambda file: pypdf.PdfReader(io.BytesIO(file.read(9))))
    assert [page.text for page in PdfReader().read(tmp_path / "b.pdf")] == ["Apply here"]
    assert "b.pdf' has a damaged form" in caplog.text


def test_an_encrypted_forms_fields_are_read(tmp_path):
    with closing(pypdfium2.PdfDocument(write_form(tmp_path / "a.pdf", [["/FT/Tx/T(Name)/V(Ana)"]]))) as form:
        form.save(tmp_path / "whole.pdf")
    (writer := pypdf.PdfWriter(tmp_path / "whole.pdf")).encrypt("sesame", algorithm="RC4-128")
    writer.write(tmp_path / "b.pdf")
    assert [page.text for page in PdfReader("sesame").read(tmp_path / "b.pdf")] == ["Name: Ana"]


@pytest.mark.parametrize(
    ("given", "mended"),
    [
        ("e\ufb03cient \ufb01nal", "efficient final"),
        ("e\x1ecient \x1cnal \x0cx", "efficient final x"),
        ("inter\ufffenational soft\xad\r\nware rea- \r\nson", "international software reason"),
        ("Jean\ufffeLuc 1990-\r\n1995", "Jean-Luc 1990-1995"),
        ("Well\ufffeknown rule\ufffebased self\ufffeinterest", "Well-known rule-based self-interest"),
        (
            "cross\ufffeword un\ufffeknown inter\uffferelated self\ufffeish",
            "crossword unknown interrelated selfish",
        ),
        ("well\ufffeknown or well-known", "well-known or well-known"),
        ("Scope . . . . . . . . 4", "Scope ... 4"),
        ("state-of-the\ufffeart up\ufffeto-date", "state-of-the-art up-to-date"),
        ("https://a.example/my\ufffepage", "https://a.example/my-page"),
        ("pre-\r\nand post", "pre- and post"),
    ],
)
def test_words_are_mended(given, mended):
    assert pdf._mended([given]) == [mended]


def test_a_password_is_tried_among_others_and_never_stored(tmp_path, index):
    path = write_pdf(tmp_path / "a.pdf", ["inter-\nnational"], password="sesame")
    assert index.add(path, reader_options={"password": ["wrong", "sesame"]}).added
    assert index.add(path).unchanged
    assert index.search("international")[0].text == "international"
    assert b"sesame" not in bytes_under(tmp_path / "kb")


@pytest.mark.parametrize(
    ("content", "text", "metadata"),
    [
        (
            "---\nid: 007\nkey: 2024_123\nland: NO\nat: 12:30\nn: 5\nday: 2026-01-02\n"
            "tags: [a, true]\n---\n\nHi",
            "Hi",
            {
                "id": "007",
                "key": "2024_123",
                "land": "NO",
                "at": "12:30",
                "n": 5,
                "day": "2026-01-02",
                "tags": ["a", True],
            },
        ),
        ("\ufeff+++\r\nday = 2026-01-02\r\n+++\r\nHi", "Hi", {"day": "2026-01-02"}),
        ("---\ntitle: Refunds\n---\nHi", "# Refunds\n\nHi", {"title": "Refunds"}),
        ("---\ntitle: Refunds\n---\n# Refunds", "# Refunds", {"title": "Refunds"}),
        ("---\nJust text\n---\nHi", "---\nJust text\n---\nHi", {}),
        ("---\na: b: c\n---\nHi", "---\na: b: c\n---\nHi", {}),
        ("```\na | b\n--|--\n1 | 2\n```", "```\na | b\n--|--\n1 | 2\n```", {}),
    ],
    ids=range(7),
)
def test_front_matter_becomes_metadata(tmp_path, content, text, metadata):
    (tmp_path / "a.md").write_bytes(content.encode())
    (document,) = MarkdownReader().read(tmp_path / "a.md")
    assert (document.text, document.metadata) == (text, metadata)


def test_front_matter_that_unfolds_without_end_is_refused(tmp_path):
    lines = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    (tmp_path / "a.md").write_text("\n".join(["---", *lines, "---", "Hi"]))
    with pytest.raises(ReadError, match="100,000 values"):
        list(MarkdownReader().read(tmp_path / "a.md"))


def test_html_loses_navigation_but_not_an_articles_own_header_and_footer():
    page = """<a href="#main">Skip</a>
        <header><ul><li><a>Home</a></ul></header><div class="breadcrumb">Up</div>
        <article><header><h1>News</h1></header>Body<footer>By Ana</footer></article><footer>Legal</footer>"""
    assert HtmlReader().convert(page) == "# News\n\nBody\n\nBy Ana"


def test_restructuredtext_keeps_sphinxs_content_and_opens_no_other_file(tmp_path):
    (tmp_path / "secret.csv").write_text("a,secret")
    table = f".. csv-table::\n   :file: {tmp_path}/secret.csv"
    source = f".. _top:\n\n.. index::\n   single: x\n\n.. function:: f(x)\n\n   See :func:`~a.g`.\n\n{table}"
    assert RstReader().convert(source) == f".. function:: f(x)\n\n   See a.g.\n\n{table}"


PIECES = ["|", "---", "\n", " ", "```", "===  ===", "+--+", ".. list-table::", "   * - ", ":a:`", "`", "\\"]


@given(
    st.lists(st.sampled_from(PIECES) | st.none(), max_size=40),
    st.sampled_from([MarkdownReader(), RstReader()]),
)
def test_markup_never_costs_a_word(pieces, reader):
    text = reader.convert("".join(piece or f" w{at}w " for at, piece in enumerate(pieces)))
    assert all(f"w{at}w" in text for at, piece in enumerate(pieces) if piece is None)


def test_code_is_cut_between_functions_and_has_no_headings(tmp_path, embedder):
    functions = [
        f"# Step {n}\ndef f{n}(x):\n    a = x + 1\n\n    b = a * 2\n\n    return a + b - x" for n in range(4)
    ]
    (tmp_path / "a.PY").write_text("\n\n\n".join(functions))
    (document,) = CodeReader().read(tmp_path / "a.PY")
    chunks = TextChunker(embedder=embedder).split(document)
    assert [(chunk.text, chunk.heading) for chunk in chunks] == [(function, None) for function in functions]
    assert document.metadata == {"language": "python"}


def test_word_keeps_words_apart_and_tells_headers_from_labels(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("10")
    for digit in "12":
        paragraph.add_run(digit).font.superscript = True
    box = "<w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent>"
    paragraph._p.append(parse_xml(f"<w:r {W}>{box}<w:t>Left</w:t><w:ptab/><w:t>Right</w:t></w:r>"))
    pairs = [["Name", "City"], ["Ana", "Oslo"]]
    fill(document.add_table(2, 2), pairs)
    fill(document.add_table(2, 2), pairs).rows[0]._tr.get_or_add_trPr().append(
        parse_xml(f"<w:tblHeader {W}/>")
    )
    titled = fill(document.add_table(3, 2), [["Staff"], ["Name", "Age"], ["Ana", "31"]])
    titled.cell(0, 0).merge(titled.cell(0, 1))
    document.save(path := tmp_path / "a.docx")
    assert next(DocxReader().read(path)).text.split("\n\n") == [
        "10^12\nBoxed\nLeft Right",
        "| Name | City\n| Ana | Oslo",
        "| Name: Ana | City: Oslo",
        "Staff\n| Name: Ana | Age: 31",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"schemas.openxmlformats.org/wordprocessingml/2006", b"purl.oclc.org/ooxml/wordprocessingml"),
        (b"</Relationships>", b'<Relationship Id="x" Type="a/image" Target="../NULL"/></Relationships>'),
    ],
    ids=["strict", "broken link"],
)
def test_word_files_that_are_unusual_but_whole(tmp_path, old, new):
    document = docx.Document()
    document.add_heading("Leave")
    document.save(tmp_path / "a.docx")
    with zipfile.ZipFile(tmp_path / "a.docx") as archive:
        members = {name: archive.read(name).replace(old, new) for name in archive.namelist()}
    assert next(DocxReader().read(write_zip(tmp_path / "b.docx", members))).text == "# Leave"


def test_a_slides_merged_cell_is_in_each_of_its_rows(tmp_path):
    deck = pptx.Presentation()
    shape = deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_table(3, 2, 0, 0, 9, 9)
    table = fill(shape.table, [["Land", "City"], ["Chad", "Mao"], ["", "Bol"]])
    table.cell(1, 0).merge(table.cell(2, 0))
    deck.save(path := tmp_path / "a.pptx")
    assert next(PptxReader().read(path)).text == "| Land: Chad | City: Mao\n| Land: Chad | City: Bol"


def test_notes_on_a_pdf_are_read_but_make_no_scan_readable(tmp_path):
    for text in ("Printed", " "):
        book = FPDF()
        book.set_font("helvetica")
        book.add_page()
        book.cell(text=text)
        book.text_annotation(10, 100, "Sticky")
        book.free_text_annotation("Typed", 10, 120)
        book.output(str(tmp_path / f"a{text}.pdf"))
    assert next(PdfReader().read(tmp_path / "aPrinted.pdf")).text == "Printed\n\nSticky\nTyped"
    with pytest.raises(ReadError, match="scan"):
        list(PdfReader().read(tmp_path / "a .pdf"))


def test_scanned_pages_among_text_are_named(tmp_path, caplog):
    book = FPDF()
    book.set_font("helvetica")
    for text, has_picture in [("Printed", True), (" ", True), (" ", False), (" ", True)]:
        book.add_page()
        book.cell(text=text)
        if has_picture:
            book.image(Image.new("L", (8, 8)))
    book.output(str(tmp_path / "a.pdf"))
    assert [page.text for page in PdfReader().read(tmp_path / "a.pdf")] == ["Printed"]
    assert [message.rpartition("a.pdf")[2] for message in caplog.messages] == [
        "' has pages with a picture but no text; scans need OCR: 2, 4"
    ]


def test_restructuredtext_keeps_raw_text_and_literal_blocks():
    literal = "\n\n   .. index:: x\n   :ref:`a`"
    source = f".. raw:: html\n\n   <p>Note</p>\n\nUse :func:`f`::{literal}\n\n.. code-block:: rst{literal}"
    assert RstReader().convert(source) == f"Note\n\nUse f::{literal}\n\n.. code-block:: rst{literal}"
