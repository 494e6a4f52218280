import bz2
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pytest

from wdbc_gd.workflow.examples import Reading, read_for_prediction

from .support import rows_of, training_data, xlsx

FRAME = pd.DataFrame({"a": [0.1, 1.234, 3e-9], "t": ["u", "v", "u"], "y": [5, 6, 8]})
MATRIX = [[0.1, 1, 0], [1.234, 0, 1], [3e-9, 1, 0]]
LIBSVM = "+1 1:0.5 3:2\n-1 2:-1 # a remark\n\n+1 3:4\n-1\n"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_parquet(),
        gzip.compress(FRAME.to_parquet()),
        FRAME.astype({"t": "category"}).set_axis([7, 2, 9]).to_parquet(),
        npy(FRAME.to_records(index=False, column_dtypes={"t": "U1"})),
        xlsx(data=[list(FRAME), *FRAME.to_numpy().tolist()]),
        xlsx(data=[[], [None, "Title"], *([None, *row] for row in [FRAME, *FRAME.to_numpy()])]),
    ],
    ids=["Parquet", "gzip", "index and categories", "records", "xlsx", "xlsx from B2"],
)
def test_a_binary_table_gives_the_frame(write, content):
    examples = training_data(write(content)).training
    assert rows_of(examples.X) == MATRIX
    assert examples.y.tolist() == [5, 6, 8]


@pytest.mark.parametrize(("stored", "read"), [("f4", "f4"), (">f8", "f8"), ("i2", "f8")])
@pytest.mark.parametrize("order", "CF")
def test_an_array_keeps_its_values_and_single_precision(write, stored, read, order):
    array = np.array([[1, 2, 3], [4, 5, 7], [9, 8, 6]], dtype=stored, order=order)
    X = training_data(write(npy(array)), target="3").training.X
    assert X.tolist() == [[1, 2], [4, 5], [9, 8]]
    assert X.dtype == read


def test_the_longest_sheet_is_read_and_its_numbers_are_never_thousands(write):
    content = xlsx(cover=[["Report"]], data=[["a", "y"], [1.234, 1], [2.345, 2], [7, 3]])
    with pytest.warns(UserWarning, match="several sheets.*'data'"):
        assert rows_of(training_data(write(content)).training.X) == [[1.234], [2.345], [7]]
    with pytest.raises(ValueError, match=r"row 2, column 1.*decimal mark"):
        training_data(write(xlsx(data=[["a", "y"], [1.234, 1], ["2,5", 2], ["3,5", 3]])))


@pytest.mark.parametrize(
    "content",
    [
        LIBSVM,
        "\ufeff" + LIBSVM.replace("\n", "\r\n"),
        gzip.compress(LIBSVM.encode()),
    ],
    ids=["plain", "Windows", "gzip"],
)
def test_libsvm_stays_sparse_and_has_its_own_label(write, content):
    data = training_data(write(content), target=None)
    assert data.training.X.format == "csr"
    assert data.training.X.toarray().tolist() == [[0.5, 0, 2], [0, -1, 0], [0, 0, 4], [0, 0, 0]]
    assert (data.classes, data.training.y.tolist()) == ([-1, 1], [1, 0, 1, 0])


def test_libsvm_indices_keep_their_meaning_in_another_file(write):
    def query(training, text):
        schema = training_data(write(training), target=None).schema
        return read_for_prediction(write(text), Reading(), schema).X.toarray().tolist()

    from_zero = "1 0:1 2:1\n-1 1:1\n1 0:2\n-1 1:3\n"
    assert query(LIBSVM, "0 2:7\n") == [[0, 7, 0]]
    assert query(LIBSVM, "2:7 3:1\n") == [[0, 7, 1]]
    assert query(from_zero, "0 1:7\n") == [[0, 7, 0]]
    with pytest.warns(UserWarning, match="above 3"):
        assert query(LIBSVM, "0 1:7 9:1\n") == [[7, 0, 0]]
    with pytest.raises(ValueError, match="has index 0"):
        query(LIBSVM, "0 0:7\n")


ARFF = "@relation r\n@attribute a real\n@attribute t {u,v}\n@attribute y real\n@data\n"


@pytest.mark.parametrize("packer", [gzip, bz2, lzma], ids=["gz", "bz2", "xz"])
def test_every_format_may_be_compressed(write, packer):
    for content in [
        FRAME.to_csv(index=False).encode(),
        (ARFF + FRAME.to_csv(index=False, header=False)).encode(),
        FRAME.to_parquet(),
        npy(FRAME.to_records(index=False, column_dtypes={"t": "U1"})),
        xlsx(data=[list(FRAME), *FRAME.to_numpy().tolist()]),
    ]:
        packed = packer.compress(content[:30]) + packer.compress(content[30:])  # as pbzip2 does
        assert rows_of(training_data(write(packed)).training.X) == MATRIX
    packed = packer.compress(LIBSVM.encode())
    assert training_data(write(packed), target=None).training.X.sum() == 5.5
    with pytest.raises(ValueError, match="table is damaged or cut short"):
        training_data(write(packed[:-9]), target=None)


REFUSALS = {
    "line 3: '2:x'": "1 1:2\n\n-1 2:x\n",
    "line 2: '2:nan'": "1 1:2\n-1 2:nan\n",
    "line 1: index 1 follows 3": "1 3:2 1:1\n",
    "line 1: the label 'yes'": "yes 1:2\n",
    "index 2,000,000,000 is above the limit": "1 2000000000:1\n",
    "shape": npy(np.zeros((2, 2, 2))),
    "complex": npy(np.zeros((2, 2), dtype=complex)),
    "Python objects": npy(np.array([[{}, {}]])),
    "is damaged, or is not a .npy": b"\x93NUMPY\x01\x00\x10\x00{((" + b" " * 13,
    "row 2, column 1: the value is missing": npy(np.array([[1, 2], [np.nan, 3]])),
    r"column 1 \(a\) holds list": pd.DataFrame({"a": [[1], [2]], "y": [1, 2]}).to_parquet(),
    "table is damaged.*UTF8": FRAME.assign(t="town")
    .to_parquet(compression=None)
    .replace(b"town", b"t\xffwn"),
    "Parquet magic bytes": FRAME.to_parquet()[:-20],
    "damaged xlsx": xlsx(data=[["a"]])[:-200],
    "a zip file, but not an xlsx": xlsx(data=[["a"]]).replace(b"[Content_", b"[content_"),
    "save it as xlsx": b"\xd0\xcf\x11\xe0" + bytes(600),
}


@pytest.mark.filterwarnings("ignore:.*no other row has the class")
@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(write, message):
    with pytest.raises(ValueError, match=message):
        training_data(write(REFUSALS[message]), target="2")
