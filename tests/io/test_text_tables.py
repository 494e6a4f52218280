import gzip
import os
import re
import threading

import numpy as np
import pytest

from .support import rows_of, training_data

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = """\
size,town,rooms,y
1200.5,Málaga,3,10.25
80.25,Lyon,1,7
-0.5,Málaga,2,8.5
2500.75,Lyon,4,3
"""
MATRIX = [[1200.5, 0, 1, 3], [80.25, 1, 0, 1], [-0.5, 0, 1, 2], [2500.75, 1, 0, 4]]
TARGET = [10.25, 7, 8.5, 3]
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)

VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces, then a tab": re.sub(r"(.*),(.*),(.*),(.*)", r'\1\t"\2"\t\3   \4', CLEAN),
    "semicolons": SEMICOLONS,
    "decimal commas": DECIMAL_COMMAS,
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands points": DECIMAL_COMMAS.replace("1200", "1.200"),
    "thousands spaces": DECIMAL_COMMAS.replace("1200", "1\u00a0200"),
    "typeset digits": CLEAN.replace("-0.5", "\u22120.5").replace("80", "８０"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "dollars": re.sub(r"(?m)^(-?)(?=\d)", r"\1$", CLEAN),
    "accounts": CLEAN.replace("-0.5", "($0.50)")
    .replace("1200.5", '"$1,200.50"')
    .replace("\n80", "\n$ 80")
    .replace("\n25", "\n$25"),
    "euros": re.sub(r"(?m)^(-?[\d,]+)", "\\1\u00a0€", DECIMAL_COMMAS),
    "percentages": re.sub(r",(\d),", r",\g<1>00%,", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "rows of separators": CLEAN.replace("7\n", "7\n,,,\n") + ",,,\n",
    "title": "Houses sold, by town\n\n" + CLEAN,
    "padded title": "Houses,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "group names": "House,,,Price\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": re.sub(r",([^,\n]+)", r', "\1"', CLEAN),
    "letter case": CLEAN.replace("size,town,rooms,y", "size,town,rooms,Y").replace("n,4", "N,4"),
    "separate accent": CLEAN.replace("Málaga,2", "Ma\u0301laga,2"),
    "trailing column": CLEAN.replace("\n", ",\n"),
    "trailing comma in the header": f"{HEADER},\n{BODY}",
    "trailing comma in the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing comma in one row": CLEAN.replace("7\n", "7,\n"),
    "savetxt header": "# " + CLEAN,
    "pandas index": f",{HEADER}\n" + "".join(f"{n},{r}\n" for n, r in enumerate(BODY.split())),
    "R row names": f"{HEADER}\n" + "".join(f'"r{n}",{r}\n' for n, r in enumerate(BODY.split())),
    "id column": f"{HEADER},ID\n" + "".join(f"{r},{n}\n" for n, r in enumerate(BODY.split())),
}


def assert_clean(data):
    assert rows_of(data.training.X) == MATRIX
    assert data.training.y.tolist() == TARGET
    assert [feature.name for feature in data.schema.features] == ["size", "town", "rooms"]
    assert data.schema.features[1].categories == ["Lyon", "Málaga"]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_result(write, name):
    assert_clean(training_data(write(VARIANTS[name])))


def test_a_tab_before_a_quoted_name_does_not_hide_columns_aligned_with_spaces(write):
    text = '18.0   8   3504.\t"ford torino"\n15.0   ?   3693.\t"amc rebel"\n9.5   4   12.\t"fiat"\n'
    examples = training_data(write(text), target="1", ignore=["4"], missing="mean").training
    assert rows_of(examples.X) == [[8, 3504], [6, 3693], [4, 12]]


def test_spaces_within_the_cells_of_a_tsv_file_do_not_separate(write):
    data = training_data(write("size\tcode\ty\n" + "1 234\t5 6\t1\n2 345\t7 8\t2\n" * 2))
    assert rows_of(data.training.X)[:2] == [[1234, 1, 0], [2345, 0, 1]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac_roman"])
def test_another_encoding_is_asked_for_and_obeyed(write, encoding):
    with pytest.raises(ValueError, match=r"as utf-8.*--encoding"):
        training_data(write(CLEAN.encode(encoding)))
    assert_clean(training_data(write(CLEAN.encode(encoding)), encoding=encoding))
    with pytest.raises(ValueError, match="klingon is not a known encoding"):
        training_data(write(CLEAN), encoding="klingon")


def test_a_code_page_that_shows_only_late_is_asked_for(write):
    text = "t,y\n" + "u,1\nv,2\n" * 5000 + "é,3\n"
    with pytest.raises(ValueError, match="--encoding"):
        training_data(write(text.encode("cp1252")))
    data = training_data(write(text.encode("cp1252")), encoding="cp1252")
    assert data.schema.features[0].categories == ["u", "v", "é"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
    assert_clean(training_data(pipe))


@pytest.mark.parametrize("text", [BODY, "A title\n" + BODY, DECIMAL_COMMAS.split("\n", 1)[1]])
def test_without_a_header_no_row_is_lost(write, text):
    assert rows_of(training_data(write(text), target="4").training.X) == MATRIX


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,b,y\nx,u,p\nx,v,q\nz,u,p\nz,v,q\n", 4),
        ("x,u,p\nx,v,q\nz,u,p\nz,v,q\n", 4),
        ("0,1,y\n5,2,3\n2,3,4\n5,6,8\n", 3),
        ("2019,2020,y\n5,2,3\n2,3,4\n5,6,8\n", 3),
        ("0,1,2\n1,0,1\n2,2,0\n", 3),
        ("a,b,y\n0,1,2\n1.5,0,1\n2,2,0\n", 3),
        ("n/a,,1\n1,2,3\n4,5,6\n1,1,7\n", 4),
    ],
)
def test_a_header_is_told_from_data(write, text, rows):
    assert len(training_data(write(text), target="3", missing="mean").training.y) == rows


def test_the_numbers_that_pandas_writes_as_a_header_are_not_data(write):
    with pytest.warns(UserWarning, match="line 1.*taken as the header"):
        data = training_data(write("0,1,2\n1.5,2,3\n2,3,4\n5,6,8\n"), target="2")
    assert data.training.y.tolist() == [3, 4, 8]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("80.25", "8o.25"), r"line 3, column 1 \(size\): '8o.25' is not a number"),
        ("Title\n\n" + CLEAN.replace("\n-0.5", "\n\n\n-"), r"line 8, column 1 \(size\): '-'"),
        (CLEAN.replace("8.5", "8..5"), r"line 4, column 4 \(y\): '8..5' is not a number"),
        (CLEAN.replace("80.25", "inf"), "line 3, column 1.*not a finite number"),
        (CLEAN.replace("80.25", "1e999"), "line 3, column 1.*not a finite number"),
        (SEMICOLONS.replace("80.25", "80,25"), "line 3.*decimal mark"),
        ("a;y\n1,234;1\n2,345;2\n900;3\n", "line 2.*decimals or thousands"),
        ("a;y\n1.234;1\n2.345;2\n900;3\n", "line 2.*decimals or thousands.*--decimal"),
        ("a,y\n$1,1\n€2,2\n$1,3\n", r"line 3.*'€2' is not in \$"),
        ("a,y\n1,1\n2%,2\n1,3\n", "line 3.*'2%' is not plain"),
        ("1.5,2x\n2,3\n5,6\n7,9\n", "line 1, column 2: '2x'"),
        (f"{HEADER}\nm2,,count,EUR\n{BODY}", "line 2, column 1.*'m2'"),
        (CLEAN.replace("Lyon,1,7", "Lyon,1"), "line 3 does not have 4 cells"),
        (CLEAN.replace("Lyon,1,7", "Lyon,1,7,5"), "line 3 does not have 4 cells"),
        ("4,5\n1,2,3\n7,8,9\n1,1,1\n", "line 1 does not have 3 cells"),
        ('a,y\n1,u\n2,"v\n3,u\n4,v\n', "line 3 has a quote that is never closed"),
        ("id,a,y\nA,1,2\nB,2,3\nC,3,5\nTotal,6,10\n", "line 5.*row of totals"),
        (CLEAN.replace("rooms", "size"), "columns 1 and 3 are both named 'size'"),
        (CLEAN + "NA,NA,NA,NA\n", "line 6.*missing"),
        (CLEAN + "Source: a survey\n", "line 6 does not have 4 cells.*'Source: a survey'"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (HEADER, "no rows"),
        ("", "empty"),
        (bytes(range(256)) * 9, "not xlsx, Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "table is damaged or cut short"),
    ],
)
def test_a_refusal_names_its_cause(write, text, message):
    with pytest.raises(ValueError, match=message):
        training_data(write(text), target="2" if text[:1] in ("1", "4") else "y")


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["1", "2", "-", "3"] * 5, "-"),
        (["1.5", "#####", "#CALC!", "#####"] * 5, "#####"),
        (["0", "1", "2"] * 6 + ["O", "l", "z"], "O"),
        ([*map(str, range(20)), *["None"] * 30], "None"),
    ],
)
def test_several_bad_cells_do_not_turn_numbers_into_categories(write, cells, culprit):
    text = "a,y\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells))
    with pytest.raises(ValueError, match=rf"line {cells.index(culprit) + 2}, .*'{culprit}' is not"):
        training_data(write(text))


@pytest.mark.parametrize("values", [["+", "-"], ["+", "-", "0"], ["-"], ["1", "2", "None"]])
def test_signs_and_short_scales_are_categories(write, values):
    text = "n,a,y\n" + "".join(f"{n},{cell},{n}\n" for n, cell in enumerate(values * 5))
    assert training_data(write(text)).schema.features[1].categories == values


def test_a_long_file_is_read_to_the_last_bit_and_a_late_typo_is_found(write):
    random = np.random.default_rng(0)
    values = random.normal(size=(40_000, 3)) * 10.0 ** random.integers(-30, 30, (40_000, 3))
    lines = ["a,b,y", *(",".join(map(repr, row)) for row in values.tolist())]
    for ending in ("", "\n,,", "\n   "):  # Arrow's numbers, Arrow's text, and row by row
        examples = training_data(write("\n".join(lines) + ending)).training
        assert np.array_equal(examples.X, values[:, :2])
        assert np.array_equal(examples.y, values[:, 2])
    lines[39_000] = "1,l.5,3"
    with pytest.raises(ValueError, match=r"line 39001, column 2 \(b\): 'l.5'"):
        training_data(write("\n".join(lines)))


def test_lines_are_counted_past_a_line_break_in_a_cell(write):
    with pytest.raises(ValueError, match="line 5, column 3"):
        training_data(write('a,t,y\n1,"two\nlines",1\n2,u,2\n3,u,x\n4,u,4\n'))
