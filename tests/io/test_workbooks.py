import datetime
import io
import zipfile

import openpyxl
import pytest

from .support import rows_of, run, train, training_data, xlsx

ROWS = [["a", "y"], [1.5, 1], [2, 2], [7, 4]]
BOOK = xlsx(cover=[["a", "y"], *([n, n * n] for n in range(9))], empty=[], **{"Q1 sales": ROWS})
MAIN = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
EDITS = {
    "an empty fill": {b"<fill><patternFill /></fill>": b"<fill/>"},
    "Strict OOXML": {
        MAIN: b"http://purl.oclc.org/ooxml/spreadsheetml/main",
        RELATIONS: b"http://purl.oclc.org/ooxml/officeDocument/relationships",
    },
    "a wrong size": {b'<dimension ref="A1:B4"': b'<dimension ref="A1:A2"'},
}


@pytest.mark.parametrize("name", EDITS)
def test_a_workbook_from_another_program(write, name):
    original, unmatched = zipfile.ZipFile(io.BytesIO(xlsx(data=ROWS))), set(EDITS[name])
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as edited:
        for part in original.namelist():
            xml = original.read(part).replace(b"<patternFill/>", b"<patternFill />")
            unmatched -= {old for old in unmatched if old in xml}
            for old, new in EDITS[name].items():
                xml = xml.replace(old, new)
            edited.writestr(part, xml)
    assert not unmatched
    assert rows_of(training_data(write(buffer.getvalue())).training.X) == [[1.5], [2], [7]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sheet", ["Q1 sales", "q1 SALES", "3"])
def test_a_sheet_is_chosen_by_name_or_number(write, sheet):
    assert rows_of(training_data(write(BOOK), sheet=sheet).training.X) == [[1.5], [2], [7]]


def test_every_command_takes_a_sheet(write, tmp_path):
    path, model = write(BOOK), tmp_path / "m.json"
    options = ["--sheet", "cover", "--validate", path, "--validate-sheet", "3", "--model", model]
    result = train(path, "--target", "y", "--json", *options).json
    assert (result["training"]["rows"], result["validation"]["rows"]) == (9, 3)
    assert run("evaluate", model, path, "--sheet", "3", "--json").json["rows"] == 3
    assert len(run("predict", model, path, "--sheet", "3").rows) == 4


@pytest.mark.parametrize(
    ("content", "sheet", "message"),
    [
        (BOOK, "Q2", "no sheet 'Q2'; its sheets are 1 cover, 2 empty, 3 Q1 sales"),
        (BOOK, "empty", "it is empty"),
        ("a,y\n1,2\n", "1", "is not a workbook"),
        (xlsx(data=[[], [], *ROWS, ["#DIV/0!", 3]]), None, r"row 7, column 1 \(a\): .* missing"),
    ],
    ids=["absent", "empty", "text", "error cell"],
)
def test_a_refusal_names_its_cause(write, content, sheet, message):
    with pytest.raises(ValueError, match=message):
        training_data(write(content), sheet=sheet)


def test_whole_numbers_and_dates_keep_their_spelling(write):
    day, noon = datetime.datetime(2020, 1, 2), datetime.datetime(2020, 1, 2, 12)
    rows = [["code", "at", "y"], [7, day, 1], [1234567890123, noon, 2], [7, day, 4]]
    code, at = training_data(write(xlsx(data=rows)), categorical=["code"]).schema.features
    assert code.categories == ["7", "1234567890123"]
    assert at.categories == ["2020-01-02 00:00:00", "2020-01-02 12:00:00"]


def test_a_column_of_errors_is_left_out_by_its_name(write):
    rows = [[None, "a", "share", "y"], *([None, n, "#REF!", n * n] for n in range(4))]
    assert training_data(write(xlsx(data=rows))).left_out == {"share": "only #REF!"}


def test_a_formula_that_was_never_calculated_is_refused(write):
    with pytest.raises(ValueError, match="formula in A3 was never calculated"):
        training_data(write(xlsx(data=[*ROWS[:2], ["=A2*2", 3], *ROWS[2:]])))


def test_merged_cells_all_have_the_value_that_they_show(write):
    rows = [["shop", "y"], ["north", 1], [None, 2], ["south", 4], [None, 5], [None, 7]]
    book = openpyxl.load_workbook(io.BytesIO(xlsx(data=rows)))
    for cells in "A2:A3", "A4:A6":
        book.active.merge_cells(cells)
    book.save(buffer := io.BytesIO())
    assert (
        rows_of(training_data(write(buffer.getvalue())).training.X) == [[1, 0]] * 2 + [[0, 1]] * 3
    )
