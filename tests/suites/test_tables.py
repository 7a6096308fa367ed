import io
import json
import zipfile

import pytest

from jevoss.suites.tables import workbook

CLEAN = 'id,text,label\na,"Größe, ığdır",tech\nb,Refund me,billing\nc,"two\nlines",tech\n'
ROWS = [["id", "text", "label"], ["a", "Größe, ığdır", "tech"], ["b", "Refund me", "billing"]]
ROWS.append(["c", "two\nlines", "tech"])
ASK = {"question": "Which team?"}


def gold(suite):
    return [next((target.label for target in item.gold.values()), None) for item in suite.items]


def question(suite):
    (only,) = suite.items[0].questions.values()
    return only


def table(*labels):
    return "id,text,label\n" + "".join(f"{n:02},row {n},{label}\n" for n, label in enumerate(labels))


def xlsx(edit=None, **sheets):
    openpyxl = pytest.importorskip("openpyxl")
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(file)
    return file.getvalue()


def test_a_csv_with_usual_names_needs_only_a_question(load):
    suite = load("t.csv", CLEAN, **ASK)
    assert [(item.id, item.state) for item in suite.items] == [tuple(row[:2]) for row in ROWS[1:]]
    assert gold(suite) == ["tech", "billing", "tech"]
    assert question(suite)["instructions"] == "Which team?"
    assert list(question(suite)["criteria"]) == ["billing", "tech"]
    assert suite.about.warnings == ()


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("text,label", "state,gold"),
        'id;text;label\na;Größe, ığdır;tech\nb;Refund me;billing\nc;"two\nlines";tech\n',
        'sep=\t\nid\ttext\tlabel\na\tGröße, ığdır\ttech\nb\tRefund me\tbilling\nc\t"two\nlines"\ttech',
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("id,text,label", "ID, Text ,LABEL"),
        '"Tickets" for May\nExported,2024-05-01\n\n' + CLEAN,
        "Text\n" + CLEAN,
        CLEAN.replace("\nb,", "\n\n,,\n  \nb,") + ",,\n",
        CLEAN.replace("\nb,", "\nid,text,label\nb,"),
        CLEAN.replace("label\n", 'label,"internal\nnotes"\n').replace("tech\n", "tech,\n"),
        CLEAN.replace("Refund me,billing", " Refund me , billing\u00a0,,"),
        CLEAN.replace('",tech\nb', '",TECH\nb'),
    ],
)
def test_a_csv_as_people_save_it_gives_the_clean_result(load, content):
    assert load("t.csv", content, **ASK).items == load("clean.csv", CLEAN, **ASK).items


def test_every_format_gives_the_same_items(load):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    records = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
    parquet.write_table(pyarrow.Table.from_pylist(records), file := io.BytesIO())
    files = {
        "t.json": json.dumps(records),
        "t.jsonl": "\n".join(map(json.dumps, records)),
        "t.parquet": file.getvalue(),
        "t.XLSX": xlsx(Notes=[["Read me"]], Data=[["Tickets"], [], *([None, *row] for row in ROWS)]),
    }
    for name, content in files.items():
        assert load(name, content, **ASK).items == load("t.csv", CLEAN, **ASK).items, name


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(load, refusal, encoding):
    content = "text,label\nGröße,a\nx,b\n".encode(encoding)
    message = refusal("t.csv", content, **ASK)
    assert all(part in message for part in ("t.csv", "not UTF-8", "--encoding"))
    assert {item.state for item in load("t.csv", content, encoding=encoding, **ASK).items} == {"Größe", "x"}


def test_labels_stay_the_text_that_was_typed(load):
    assert gold(load("t.csv", table("NA", "None", "007"), **ASK)) == ["NA", "None", "007"]


def test_a_very_long_cell_is_read_whole(load):
    suite = load("t.csv", f"text,label\n{'x' * 300_000},a\ny,b\n", **ASK)
    assert max(len(item.state) for item in suite.items) == 300_000


def test_spellings_of_a_label_are_one_option_with_a_warning(load):
    suite = load("t.csv", table("Billing", "billing", "billing ", "billing.", "İade", "iade"), **ASK)
    assert list(question(suite)["criteria"]) == ["billing", "iade"]
    assert 'line 2: the label "Billing" is read as "billing"' in suite.about.warnings[0]


def test_a_likely_typo_among_labels_is_pointed_out(load):
    (warning,) = load("t.csv", table(*["billing"] * 5, "biling", "tech"), **ASK).about.warnings
    assert '"biling" is used once' in warning


@pytest.mark.parametrize("pair", [("Yes", "no"), ("TRUE", "FALSE"), ("1", "0"), ("y", "N")])
def test_yes_no_labels_make_a_noul(load, pair):
    suite = load("t.csv", table(*pair), **ASK)
    assert (question(suite)["type"], gold(suite)) == ("noul", ["yes", "no"])


def test_options_keep_their_order_and_may_go_unused(load):
    suite = load("t.csv", table("no", "yes"), options=("yes", "off", "no"), **ASK)
    assert (list(question(suite)["criteria"]), gold(suite)) == (["yes", "off", "no"], ["no", "yes"])


def test_unlabelled_and_partly_labelled_rows_are_items(load):
    assert gold(load("t.csv", table("a", "", "b"), **ASK)) == ["a", None, "b"]
    suite = load("t.csv", "text\nwell, hello\n", options=("yes", "no"), **ASK)
    assert (suite.items[0].state, question(suite)["type"], gold(suite)) == ("well, hello", "noul", [None])


def test_a_label_column_under_another_name_is_pointed_out(load):
    (warning,) = load("t.csv", "text,team\nx,a\n", options=("a", "b"), **ASK).about.warnings
    assert "(team), name it with --label" in warning


def test_several_columns_make_an_object_state(load):
    suite = load("t.csv", "Body,Subject,Team\nb,,x\n", text=("subject", "body"), label="team", options=("x,y",), **ASK)
    assert list(suite.items[0].state.items()) == [("subject", ""), ("body", "b")]
    assert gold(suite) == ["x"]


def test_questions_come_from_a_request_with_labels_in_columns_of_their_ids(load, write):
    questions = {
        "team": {"type": "choice", "instructions": {"task": "Route"}, "criteria": {"z": "Last", "a": None}},
        "stars": {"type": "score", "instructions": "Stars?", "criteria": ["1", "2", "3"]},
    }
    request = write("r.json", json.dumps({"model": "m", "state": "x", "language": "tr", "questions": questions}))
    (item,) = load("t.csv", "text,Team,stars\nhi,a,1\n", questions=request).items
    assert json.dumps(item.questions) == json.dumps(questions)
    assert ({name: gold.label for name, gold in item.gold.items()}, item.lang) == ({"team": "a", "stars": "0"}, "tr")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CLEAN, {}, "--question"),
        (table("biling"), {"options": ("billing", "tech"), **ASK}, 'line 2: the label "biling" is not one of the'),
        ("body,label\nx,a\n", ASK, "--text. Its columns are: body, label"),
        ("body,kind\nhello,text\nhi,image\n", ASK, "Its columns are: body, kind"),
        (CLEAN, {"text": ("txt",), **ASK}, 'no column "txt". Did you mean "text"?'),
        (CLEAN, {"text": ("text", "label"), "label": "label", **ASK}, "gives the answer away"),
        ("text,state,label\nx,NY,a\n", ASK, "Say which to use with --text"),
        ("text,label,Label\nx,a,b\n", ASK, "Rename one"),
        ("text\nx\n", ASK, "--options yes no"),
        (table("a", "a"), ASK, 'only the label "a"'),
        (table(*range(1001)), ASK, "more than 1,000 different labels"),
        (CLEAN + "d,well, hello,tech\n", ASK, "line 6: 4 cells, but the header names 3"),
        (CLEAN + "d,broken\nline,tech\n", ASK, "line 7: this line and the one before"),
        (CLEAN + 'd,"open,tech\ne,x,tech\n', ASK, "line 6: a cell starts with a quote"),
        (CLEAN + "d,,tech\n", ASK, 'line 6: "text" is empty'),
        (CLEAN + "a,again,tech\n", ASK, 'line 6: the id "a" is also on line 2'),
        ('label\ttext\na\t"Go now\nb\thello\na\the said go"\n', ASK, "line 2: whole rows lie inside one cell"),
        ("state,body,label\n" + "open,My parcel has not arrived yet,a\n" * 2, ASK, 'the text may be in "body"'),
        ("text,label\n", ASK, "has no rows"),
        ("\n\n", ASK, "is empty"),
        ("text\n", {"options": ("a", "b"), **ASK}, "has no rows"),
    ],
    ids=range(21),
)
def test_a_bad_table_is_refused_with_its_cause(refusal, content, options, cause):
    assert cause in refusal("t.csv", content, **options)


def test_a_workbook_with_two_tables_needs_a_sheet(load, refusal):
    content = xlsx(May=ROWS, June=ROWS[:3])
    assert "several sheets: May, June" in refusal("t.xlsx", content, **ASK)
    assert len(load("t.xlsx", content, sheet="june", **ASK).items) == 2
    assert 'Did you mean "June"?' in refusal("t.xlsx", content, sheet="Jun", **ASK)


def test_a_workbook_s_numbers_and_merged_cells_read_as_they_show(load):
    rows = [[], [None, "id", "text", "label"], [None, 1, 42, 3], [None, 2, "b", None], [None, 3, "c", 10]]
    suite = load("t.xlsx", xlsx(lambda book: book["Data"].merge_cells("D3:D4"), Data=rows), **ASK)
    assert [(item.id, item.state) for item in suite.items] == [("1", "42"), ("2", "b"), ("3", "c")]
    assert (gold(suite), list(question(suite)["criteria"])) == (["3", "3", "10"], ["3", "10"])


def test_an_opendocument_sheet_is_read(load):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in ROWS)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert load("t.ods", file.getvalue(), **ASK).items == load("t.csv", CLEAN, **ASK).items


def test_a_workbook_with_a_damaged_directory_is_refused(refusal):
    content = bytearray(xlsx(Data=ROWS))
    content[content.index(b"PK\x01\x02") + 6] = 99  # the zip version needed to read it
    assert "as a workbook" in refusal("t.xlsx", bytes(content), **ASK)


def test_a_spreadsheet_error_is_not_a_label(refusal):
    message = refusal("t.xlsx", xlsx(Data=[*ROWS, ["d", "x", "#N/A"]]), **ASK)
    assert 'sheet "Data", row 5: a label is the spreadsheet error #N/A' in message


def test_a_workbook_past_the_limit_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    assert "once unpacked" in refusal("t.xlsx", xlsx(Data=ROWS), **ASK)


@pytest.mark.parametrize(
    ("name", "cause"), [("t.xlsx", "as a workbook"), ("t.parquet", "Parquet"), ("t.doc", "format")]
)
def test_a_file_that_is_not_what_its_name_says_is_refused(refusal, name, cause):
    assert cause in refusal(name, CLEAN, **ASK)
