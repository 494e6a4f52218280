import pytest

from wdbc_gd.workflow.examples import Reading, read_for_evaluation

from .support import rows_of, training_data

HEAD = """\
% Loans, by use
@RELATION 'small loans'

@attribute 'amount due' NUMERIC % in euros
@attribute\tuse{'new car', tv, 'a,\\'b\\''}
@attribute term {1,10,2}
@attribute y {3,1,2}
@data
"""
DENSE = """\
1.5,'new car',1,3
0, tv , 10, 1 % late
% a remark
-2,"a,'b'",2,2
4\t'a,\\'b\\''\t1\t3
5,tv,1,1
6,tv,1,2
"""
SPARSE = """\
{0 1.5}
{1 tv, 2 10, 3 1}
{0 -2,1 "a,'b'",2 2,3 2}
{0 4, 1 'a,\\'b\\''}
5,tv,1,1
{0 6, 1 tv, 3 2}
"""
MATRIX = [
    [1.5, 0, 1, 0, 1, 0, 0],
    [0, 0, 0, 1, 0, 0, 1],
    [-2, 1, 0, 0, 0, 1, 0],
    [4, 1, 0, 0, 1, 0, 0],
    [5, 0, 0, 1, 1, 0, 0],
    [6, 0, 0, 1, 1, 0, 0],
]


@pytest.mark.parametrize("rows", [DENSE, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_declared_values_are_categories_even_if_they_are_numbers(write, rows, ending):
    data = training_data(path := write((HEAD + rows).replace("\n", ending)))
    assert rows_of(data.training.X) == MATRIX
    assert (data.classes, data.training.y.tolist()) == ([1, 2, 3], [2, 0, 1, 2, 0, 1])
    assert [(each.name, each.categories) for each in data.schema.features] == [
        ("amount due", None),
        ("use", ["a,'b'", "new car", "tv"]),
        ("term", ["1", "2", "10"]),
    ]
    assert rows_of(read_for_evaluation(path, Reading(), data.schema, data.classes).X) == MATRIX


REFUSALS = {
    r"line 15, column 1 \(amount due\): the value is missing": HEAD + DENSE.replace("6,", "?,"),
    "line 9 has 5 values for 4 attributes": HEAD + "1,new car,1,3\n",
    "line 9 has a quote that is never closed": HEAD + "1,'tv,1,3\n",
    "line 9 gives its row a weight": HEAD + "1,tv,1,3,{5}\n",
    "line 9 is not a sparse row.*from 0 to 3": HEAD + "{4 1}\n",
    "line 4: .*not 'relational'": HEAD.replace("NUMERIC", "relational"),
    "line 8 should be an ARFF @attribute": HEAD.replace("@data\n", DENSE),
    "has no @data line": HEAD.replace("@data\n", ""),
    "has no rows of data": HEAD,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(write, message):
    with pytest.raises(ValueError, match=message):
        training_data(write(REFUSALS[message]))
