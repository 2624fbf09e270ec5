import csv
import json
from datetime import date

import openpyxl
import pytest
import xlwt
from hypothesis import assume, given
from hypothesis import strategies as st
from odf import table
from odf.opendocument import OpenDocumentSpreadsheet
from odf.text import P

from helpers import WordEmbedder
from ragkit import Document, F, InputError, ReadError, TextChunker
from ragkit.cli import main
from ragkit_readers.csv import CsvReader
from ragkit_readers.html import HtmlReader
from ragkit_readers.json import JsonReader
from ragkit_readers.markdown import MarkdownReader
from ragkit_readers.rst import RstReader
from ragkit_readers.spreadsheet import SpreadsheetReader
from ragkit_readers.tables import table_text

CLEAN = 'name,city,note\nZoë,Málaga,"Écrit très vite, déjà"\nRené,Orléans,Préfère le café crème\n'
ROWS = (
    "| name: Zoë | city: Málaga | note: Écrit très vite, déjà\n"
    "| name: René | city: Orléans | note: Préfère le café crème"
)
PEOPLE = "| name: Ana | age: 31\n| name: Bo | age: 4"


@pytest.fixture
def read(tmp_path):
    def read(reader, content, encoding="utf-8"):
        (path := tmp_path / "file").write_bytes(content.encode(encoding))
        return list(reader.read(path))

    return read


def with_separator(separator):
    return "\n".join(separator.join(row) for row in csv.reader(CLEAN.splitlines()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", ", ").replace(",  ", ", "),
        f"Our people\n{CLEAN}",
        f"Our people,,\nExported:,2026-01-01,\n,,\n{CLEAN}",
        f"People export,2026-01-01\n{CLEAN}",
        f"People,2026-01-01,12\n\n{CLEAN}",
        f"People, by city\n\n{with_separator(';')}",
        f"sep=;\n{with_separator(';')}",
        with_separator("\t"),
        with_separator("|"),
    ],
    ids=range(14),
)
def test_a_table_reads_the_same_however_it_was_saved(read, content, encoding):
    *titles, table = read(CsvReader(), content, encoding)
    assert (table.text, len(titles)) == (ROWS, "eople" in content)
    records = read(CsvReader(text_fields=["NOTE"]), content, encoding)
    assert (records[-1].text, records[-1].metadata) == (
        "Préfère le café crème",
        {"row": 2, "name": "René", "city": "Orléans"},
    )


def test_nothing_above_or_beside_a_table_is_lost(read):
    assert read(CsvReader(), f"Our people\n{CLEAN}")[1].metadata == {"caption": "Our people"}
    assert read(CsvReader(), f"{'Notes. ' * 60}\n{CLEAN}")[0].text.count("Notes.") == 60
    assert read(CsvReader(), ",a,b\n0,x,\n1,y,,z\n")[0].text == "| a | b\n| 0 | a: x\n| 1 | a: y | z"
    assert read(CsvReader(), "note\nOne, two\nThree\n")[0].text == "| note: One, two\n| note: Three"
    assert read(CsvReader(), 'a\tb\n"Hi" she\tsaid\n')[0].text == '| a: "Hi" she | b: said'
    assert read(CsvReader(), "a,b\nx\0y,z\n")[0].text == "| a: xy | b: z"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["2024_123", "5"], ["2024_123", "5"]),
        (["12E3", "1"], ["12E3", "1"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["+4915112345678", "+15551234567"], ["+4915112345678", "+15551234567"]),
        (["1.2.10", "2.1.11"], ["1.2.10", "2.1.11"]),
        (["0", "-3", "N/A", "", "unknown"], [0, -3, None, None, "unknown"]),
        (["19.90", "1,234.5", "1.5E+03"], [19.9, 1234.5, 1500.0]),
        (["19,90", "1.234,5", "1 000"], [19.9, 1234.5, 1000]),
        (["$5", "−２ €", "#DIV/0!", "about 7"], [5, -2, None, "about 7"]),
        (["(1200.50)", "30"], [-1200.5, 30]),
        (["31/01/2024", "Q3 2024"], ["2024-01-31", "Q3 2024"]),
        (["2024-01-31 09:05:00 UTC"], ["2024-01-31T09:05:00"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["NA", "nan", "inf"], ["NA", "nan", "inf"]),
        (["31/01/2024", "01/02/2024"], ["2024-01-31", "2024-02-01"]),
        (["1/31/2024 2:05 PM", "01/02/2024"], ["2024-01-31T14:05:00", "2024-01-02"]),
        (["01.02.2024", "3 Mar 2024", "2024-04-05"], ["2024-02-01", "2024-03-03", "2024-04-05"]),
    ],
    ids=str,
)
def test_a_column_is_typed_as_a_whole(read, cells, values):
    records = read(CsvReader(text_fields=["text"]), "text;v\n" + "".join(f"t;{cell}\n" for cell in cells))
    assert repr([record.metadata.get("v") for record in records]) == repr(values)


@pytest.mark.parametrize(
    ("content", "cause", "option", "value"),
    [
        ("text;v\nt;01/02/2024", "'01/02/2024' in column 'v'.*day_first", {"day_first": False}, "2024-01-02"),
        ("text\tv\nt\t1,234", "'1,234' in column 'v'.*decimal", {"decimal": ","}, 1.234),
        ("text;v\nt;1.234", r"'1\.234' in column 'v'.*decimal", {"decimal": ","}, 1234),
    ],
)
def test_an_ambiguous_value_is_never_guessed(read, content, cause, option, value):
    with pytest.raises(ReadError, match=cause):
        read(CsvReader(text_fields=["text"]), content)
    assert read(CsvReader(text_fields=["text"], **option), content)[0].metadata["v"] == value


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (CsvReader(), 'a,b\n1,2\n3,"open\n5,6\n', "line 3: a quote"),
        (CsvReader(text_fields=["bdy"]), "body,b\n1,2\n", "no field 'bdy'; it has body, b"),
        (CsvReader(text_fields=["a"]), "a,b\n1,2\n1,2\n1,2\n1,2\n1,2,3\n", "row 5 has 3 cells"),
        (JsonReader(), '{"a": 1}\n{"a": }\n', "line 2"),
        (JsonReader(), "[" * 100_000, "nested too deep"),
        (JsonReader(text_fields=["x"]), '[{"a": 1}]', "no field 'x'; it has a"),
    ],
    ids=range(6),
)
def test_bad_records_name_their_cause(read, reader, content, cause):
    with pytest.raises(ReadError, match=cause):
        read(reader, content)


cell = st.text('ab 1,;\t"\n.é', min_size=1, max_size=6).map(lambda text: f"x{text}y")


@given(
    st.integers(2, 4).flatmap(lambda n: st.lists(st.lists(cell, min_size=n, max_size=n), min_size=1)),
    st.sampled_from(",;\t"),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator):
    # A quoted cell whose lines are whole rows is taken for stray quotes.
    assume(separator != "\t" or not any("\n" in text and "\t" in text for text in map("".join, rows)))
    names, path = [f"c{at}" for at in range(len(rows[0]))], tmp_path_factory.getbasetemp() / "a.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([names, *rows])
    records = CsvReader("utf-8", text_fields=["c0"]).read(path)
    assert [[each.text, *map(each.metadata.get, names[1:])] for each in records] == rows


@given(
    st.lists(
        st.lists(st.sampled_from(["One. Two", "a", "b c d.", "- e"]), min_size=2, max_size=2),
        min_size=1,
        max_size=40,
    )
)
def test_rows_stay_whole_and_name_their_columns(rows):
    table = table_text(rows, ["left", "right"])
    chunks = TextChunker(embedder=WordEmbedder()).split(Document("a", f"# Title\n\nSee:\n{table}\nAfter."))
    assert [line for chunk in chunks for line in chunk.text.split("\n") if "|" in line] == table.split("\n")


RECORDS = [
    {"id": "007", "body": {"text": "Hello"}, "n": 1.5, "tags": ["a", "b"]},
    {"id": 2**60, "body": {"text": "Bye"}},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        "\n\n".join(map(json.dumps, RECORDS)),
        json.dumps({"data": {"items": RECORDS}}, indent=1),
    ],
    ids=["array", "lines", "wrapped"],
)
def test_json_records(read, content):
    assert read(JsonReader(), content, "utf-8-sig")[0].text.removeprefix("data.items\n") == (
        f"| id: 007 | body.text: Hello | n: 1.5 | tags: a, b\n| id: {2**60} | body.text: Bye"
    )
    assert [(each.text, each.metadata) for each in read(JsonReader(text_fields=["body.text"]), content)] == [
        ("Hello", {"row": 1, "id": "007", "body": {}, "n": 1.5, "tags": ["a", "b"]}),
        ("Bye", {"row": 2, "id": str(2**60), "body": {}}),
    ]


@pytest.mark.parametrize("extension", ["xlsx", "xls"])
def test_every_sheet_of_a_workbook_is_read(tmp_path, extension):
    sheets = {
        "People": [["Staff"], [], ["name", "age"], ["Ana", 31], [], ["Bo", 4.0]],
        "Empty": [],
        "Ids": [["id", "x"], ["007", 0.1 + 0.2]],
    }
    book = openpyxl.Workbook() if extension == "xlsx" else xlwt.Workbook()
    for name, rows in sheets.items():
        write = book.create_sheet(name).cell if extension == "xlsx" else book.add_sheet(name).write
        for at, row in enumerate(rows):
            for column, value in enumerate(row):
                write(at + 2, column + 2, value)
    book.save(path := tmp_path / f"a.{extension}")
    assert [(each.metadata, each.text) for each in SpreadsheetReader().read(path)] == [
        ({"sheet": "People"}, "Staff"),
        ({"sheet": "People", "caption": "Staff"}, f"People\n\n{PEOPLE}"),
        ({"sheet": "Ids"}, "Ids\n\n| id: 007 | x: 0.3"),
    ]


def test_a_sheet_has_dates_and_a_limit(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["day"])
    book.active.append([date(2026, 1, 2)])
    book.save(path := tmp_path / "a.xlsx")
    assert next(SpreadsheetReader().read(path)).text.endswith("| day: 2026-01-02")
    book.active["XFD1048576"] = "far"
    book.save(path)
    with pytest.raises(ReadError, match="too large"):
        list(SpreadsheetReader().read(path))


@pytest.mark.parametrize(
    ("reader", "source"),
    [
        (MarkdownReader(), "| name | age |\n|:--|--:|\n| Ana | 31 |\n| Bo | 4 |"),
        (MarkdownReader(), "name | age\n--- | ---\nAna | 31\nBo | 4"),
        (HtmlReader(), "<table><tr><th>name<th>age<tr><td><p>Ana<td>31<tr><td>Bo<td>4</table>"),
        (HtmlReader(), "<table><tr><td>name<td>age<tr><td>Ana<td>31<tr><td>Bo<td>4</table>"),
        (RstReader(), "====  ===\nname  age\n====  ===\nAna   31\nBo    4\n====  ==="),
        (
            RstReader(),
            "+------+-----+\n| name | age |\n+======+=====+\n| Ana  | 31  |\n"
            "+------+-----+\n| Bo   | 4   |\n+------+-----+",
        ),
        (
            RstReader(),
            ".. list-table::\n\n   * - name\n     - age\n   * - :ref:`Ana`\n     - 31\n   * - Bo\n     - 4",
        ),
        (RstReader(), ".. csv-table::\n   :header: name, age\n\n   Ana, 31\n   Bo, 4"),
    ],
    ids=range(8),
)
def test_tables_within_documents_name_their_columns(reader, source):
    assert reader.convert(f"Before\n\n{source}\n\nAfter") == f"Before\n\n{PEOPLE}\n\nAfter"


def test_merged_cells_and_side_labels_in_html():
    page = """<table><tr><th rowspan=2>team<th colspan=2>2026<tr><th>in<th>out
              <tr><td rowspan=2>A<td>1<td>2<tr><td>3<td>4</table>
              <table><tr><th>Born<td>1970<tr><th>Died<td>2020</table>"""
    assert HtmlReader().convert(page) == (
        "| team: A | 2026 in: 1 | 2026 out: 2\n| team: A | 2026 in: 3 | 2026 out: 4\n\n"
        "| Born | 1970\n| Died | 2020"
    )


def test_a_source_keeps_its_readers_options(tmp_path, index):
    (path := tmp_path / "a.CSV").write_text("body,year\nold news,1999\n")
    assert index.add(path, reader_options={"text_fields": ["body"]}).added
    path.write_text("body,year\nold news,1999\nfresh news,2026\n")
    assert index.add(path).updated
    assert index.add(path, reader_options={"password": "x"}).unchanged
    assert [hit.text for hit in index.search("news", where=F("year") > 2000)] == ["fresh news"]
    assert index.add(path, reader_options={}).updated
    assert index.search("news")[0].text.startswith("| body: old news | year: 1999")
    with pytest.raises(InputError, match="no reader has the option 'txt_fields'"):
        index.add(path, reader_options={"txt_fields": ["body"]})


def test_the_command_names_text_fields(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("body;day\nold news;01/02/2020\nfresh news;02/01/2020\n")
    assert main(["index", "a.csv", "--text-field", "body"]) == 1
    assert main(["index", "a.csv", "--text-field", "body", "--reader-option", "day_first=true"]) == 0
    capsys.readouterr()
    assert main(["search", "news", "a.csv", "--where", "day < '2020-01-15'", "--json"]) == 0
    assert [hit["text"] for hit in json.loads(capsys.readouterr().out)] == ["fresh news"]


@pytest.mark.parametrize("options", [{}, {"text_fields": ["note"]}])
def test_a_title_is_found_by_search(tmp_path, index, options):
    (tmp_path / "a.csv").write_text(f"Zanzibar branch\n{CLEAN}", "utf-8")
    index.add(tmp_path / "a.csv", reader_options=options)
    assert [hit.text for hit in index.search("zanzibar", mode="keyword")] == ["Zanzibar branch"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("ask\nWhy, pray?\nWhere, then?", ["| ask: Why, pray?\n| ask: Where, then?"]),
        (
            "body\nBroke, again\nDark, sadly\nFine",
            ["| body: Broke, again\n| body: Dark, sadly\n| body: Fine"],
        ),
        ("Staff\nname, age\nAna, 31\nBo, 4", ["Staff", PEOPLE]),
        ("Who,,Sum\nname,city,age\nAna,Oslo,31", ["Who Sum", "| name: Ana | city: Oslo | age: 31"]),
        ("a,n\nx,1\n\ny,2000\nz,5", ["| a: x | n: 1\n| a: y | n: 2000\n| a: z | n: 5"]),
        ("Ana,31\nBo,4", ["| Ana | 31\n| Bo | 4"]),
        ("land,2023,2024\nChad,1,2", ["| land: Chad | 2023: 1 | 2024: 2"]),
        ("land,2024-01-31\nChad,1", ["| land: Chad | 2024-01-31: 1"]),
        ("a,b\nx,y\n\nStaff\n\nname,age\nAna,31\nBo,4", ["| a: x | b: y", "Staff", PEOPLE]),
        (
            "name,age\nAna,31\n\nBo,n/a\nCy,5",
            ["| name: Ana | age: 31\n| name: Bo | age: n/a\n| name: Cy | age: 5"],
        ),
        ('a\tb\n1\t"Open\n2\tsize 5"', ['| a: 1 | b: "Open\n| a: 2 | b: size 5"']),
        ('a\tb\n1\t"Two\nlines"', ["| a: 1 | b: Two lines"]),
        ('name,age\n"Ana" ,"31" \nBo,4', [PEOPLE]),
    ],
    ids=range(13),
)
def test_no_row_is_mislabelled(read, content, texts):
    assert [each.text for each in read(CsvReader(), content)] == texts


def test_options_settle_the_header(read):
    assert read(CsvReader(header=False), "Ana,Oslo\nBo,Rome")[0].text == "| Ana | Oslo\n| Bo | Rome"
    assert read(CsvReader(header=True), "size,1\nS,5")[0].text == "| size: S | 1: 5"
    assert read(CsvReader(header=False, text_fields=["column_2"]), "Ana,Oslo")[0].text == "Oslo"
    assert [each.text for each in read(CsvReader(text_fields=["body"]), "body\na,b\nc,d")] == ["a,b", "c,d"]
    assert read(CsvReader(text_fields=["body"]), "By,Ana\nid,body\n1,fire")[-1].metadata == {
        "row": 1,
        "id": 1,
    }


def test_a_version_is_no_number(read):
    assert read(CsvReader(text_fields=["a"]), "a,app_version\nx,3.10")[0].metadata["app_version"] == "3.10"
    assert read(MarkdownReader(), "---\nversion: 3.10\nfee: 3.10\n---\nHi")[0].metadata == {
        "version": "3.10",
        "fee": 3.1,
    }


@pytest.mark.parametrize(
    ("content", "fields", "texts"),
    [
        ('{"in": [{"name": "Ana"}], "out": [{"name": "Bo"}]}', [], ["| in.name: Ana\n| out.name: Bo"]),
        ('{"banned": [{"name": "Bo"}]}', [], ["banned\n| name: Bo"]),
        ('{"body": "one"}\n{"Body": "two", "x": 1}', ["body"], ["one", "two"]),
        ('[{"talk": [{"body": "hi"}, {"body": "yo"}]}]', ["talk.body"], ["hi, yo"]),
        ('{"faq": [{"body": "How"}], "staff": [{"name": "Ana"}]}', ["body"], ["staff\n| name: Ana", "How"]),
    ],
    ids=range(5),
)
def test_json_keeps_lists_apart_and_finds_fields_within_them(read, content, fields, texts):
    assert [each.text for each in read(JsonReader(text_fields=fields), content)] == texts


@pytest.mark.parametrize(
    ("rows", "merged", "text"),
    [
        (
            [
                ["Sales"],
                ["land", 2023, None, 2024],
                [None, "in", "out", "in", "out"],
                ["A", 1, 2, 3, 4],
                [None, 5],
            ],
            ["B2:F2", "B3:B4", "C3:D3", "E3:F3", "B5:B6"],
            "| land: A | 2023 in: 1 | 2023 out: 2 | 2024 in: 3 | 2024 out: 4\n| land: A | 2023 in: 5",
        ),
        (
            [["name", None, "city"], ["Ana", "Silva", "Oslo"]],
            ["B2:C2"],
            "| name: Ana | name: Silva | city: Oslo",
        ),
        (
            [["who", None, "sum"], ["a", "b", "c"], ["x", "y", 3]],
            ["B2:C2"],
            "| who a: x | who b: y | sum c: 3",
        ),
        ([["Customer", "Acme"], ["Due", "March"]], [], "| Customer | Acme\n| Due | March"),
        ([["Shipping is free."], ["Call us."]], [], "| Shipping is free.\n| Call us."),
    ],
    ids=["two levels", "one level", "uneven", "form", "notes"],
)
def test_sheets_with_merged_cells_or_no_header(tmp_path, rows, merged, text):
    book = openpyxl.Workbook()
    for row in [[], *rows]:
        book.active.append([None, *row])
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "a.xlsx")
    assert list(SpreadsheetReader().read(path))[-1].text == f"Sheet\n\n{text}"


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (
            "<tr><td>Name<td>Ana<tr><td>Age<td>31<tr><td>City<td>Oslo",
            "| Name | Ana\n| Age | 31\n| City | Oslo",
        ),
        ("<tr><th>Name<th><tr><td>Ana<td>Edit<tr><td>Bo<td>Edit", "| Name: Ana | Edit\n| Name: Bo | Edit"),
        ("<tr><th colspan=2>Staff<tr><th>Name<th>City<tr><td>Ana<td>Oslo", "Staff\n| Name: Ana | City: Oslo"),
        ("<tr><tr>", ""),
    ],
    ids=["form", "unnamed", "titled", "empty"],
)
def test_an_html_tables_header(rows, text):
    assert HtmlReader().convert(f"<table>{rows}</table>") == text


def test_a_far_note_and_a_zero_at_the_end_of_a_row_are_kept(tmp_path):
    book = openpyxl.Workbook()
    for row in [["team", "name", "left"], *(["red", f"n{n}", 0] for n in range(40))]:
        book.active.append(row)
    book.active.merge_cells("A40:A41")
    book.active.cell(30, 900, "far")
    book.save(path := tmp_path / "a.xlsx")
    lines = list(SpreadsheetReader().read(path))[-1].text.splitlines()
    assert lines[-1] == "| team: red | name: n39 | left: 0"
    assert "| team: red | name: n28 | left: 0 | far" in lines


def test_a_blank_form_does_not_fail_its_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.merge_cells("A1:C1")
    book.create_sheet("Notes").append(["Call Ana."])
    book.save(path := tmp_path / "a.xlsx")
    assert [document.text for document in SpreadsheetReader().read(path)] == ["Notes\n\n| Call Ana."]


def test_an_opendocument_sheet_is_read(tmp_path):
    sheet, book = table.Table(name="People"), OpenDocumentSpreadsheet()
    for values in ([], ["name", "age"], ["Zoë", 31]):
        sheet.addElement(row := table.TableRow())
        row.addElement(table.TableCell())
        for value in values:
            typed = {"valuetype": "float", "value": value} if value == 31 else {"valuetype": "string"}
            row.addElement(cell := table.TableCell(**typed))
            cell.addElement(P(text=value))
    book.spreadsheet.addElement(sheet)
    book.save(path := tmp_path / "a.ods")
    assert [each.text for each in SpreadsheetReader().read(path)] == ["People\n\n| name: Zoë | age: 31"]
