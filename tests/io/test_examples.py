import numpy as np
import pytest

from wdbc_gd.workflow.examples import Reading, read_for_evaluation, read_for_prediction

from .support import rows_of, training_data

GAPS = "a,t,y\n1,u,1\n?,u,2\n5,NA,3\n6,v,\n9,v,5\n3,u,6\n"
TABLE = "id,a,t,y,b\n007,1,u,no,10\n008,2,v,yes,20\n009,3,u,no,30\n010,4,u,yes,40\n"


def test_a_missing_cell_is_located_with_the_ways_out(write):
    message = r"line 3, column 1 \(a\).*and 2 more.*--missing drop.*--missing mean"
    with pytest.raises(ValueError, match=message):
        training_data(write(GAPS))


def test_drop_leaves_out_rows_with_a_gap_in_a_used_column(write):
    examples = training_data(write(GAPS), missing="drop").training
    assert (rows_of(examples.X), examples.dropped) == ([[1, 1, 0], [9, 0, 1], [3, 1, 0]], 3)
    assert training_data(write(GAPS), missing="drop", ignore=["t"]).training.dropped == 2


def test_mean_fills_features_from_training_and_never_the_target(write):
    data = training_data(write(GAPS), missing="mean")
    assert data.training.y.tolist() == [1, 2, 3, 5, 6]
    assert rows_of(data.training.X)[1:3] == [[4.5, 1, 0, 0], [5, 0, 0, 1]]
    later = read_for_prediction(write("a,t\n,v\n100,u\n"), Reading(), data.schema)
    assert rows_of(later.X) == [[4.5, 0, 1, 0], [100, 1, 0, 0]]


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        ("4 2 2 4", None, [2, 4]),
        ("0.5 1.5 0.5 1.5", None, [0.5, 1.5]),
        ("yes No no. YES yes No", None, ["No", "yes"]),
        ("1 2 3 1 2 3", None, None),
        ("1 2 3 1 2 3", "classification", [1, 2, 3]),
        ("0 1 0 1", "regression", None),
        ("1 2 3+ 1 2 3+ 1 2 3+", None, ["1", "2", "3+"]),
    ],
)
def test_the_target_decides_the_task(write, values, task, classes):
    text = "a,y\n" + "".join(f"{n}.5,{value}\n" for n, value in enumerate(values.split()))
    assert training_data(write(text), task=task).classes == classes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "--target.*1 id, 2 a, 3 t, 4 y, 5 b"),
        ({"target": "6"}, "no such column"),
        ({"ignore": ["z"]}, "--ignore z"),
        ({"id": "y"}, "is the target"),
        ({"ignore": ["a", "3", "B"]}, "no column left"),
        ({"task": "regression"}, "line 2, column 4.*'no' is not a number"),
        ({"holdout": 20}, "between 0 and 1"),
        ({"holdout": 0.01}, "holds out none"),
    ],
)
def test_a_wrong_option_is_explained(write, options, message):
    with pytest.raises(ValueError, match=message):
        training_data(write(TABLE), **options)


def test_one_class_is_refused_and_a_lone_label_is_pointed_out(write):
    with pytest.raises(ValueError, match="'no' in every row"):
        training_data(write(TABLE.replace("yes", "no")))
    with pytest.warns(UserWarning, match="line 6.*no other row has the class 'yse'"):
        training_data(write(TABLE + "011,5,u,yse,50\n"))


@pytest.mark.filterwarnings("ignore:.*matched by position")
@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("B,extra,T,ID,a\n50,x,V,0042,5\n", ["0042"]),
        ("a,t,b\n5,v,50\n", []),
        ("0042,5,v,no,50\n", ["0042"]),
        ("0042,5,v,50\n", ["0042"]),
        ("5,v,50\n", []),
    ],
)
def test_a_later_file_is_matched_by_name_or_else_by_position(write, text, ids):
    schema = training_data(write(TABLE)).schema
    queries = read_for_prediction(write(text), Reading(), schema)
    assert (rows_of(queries.X), queries.ids[1] if queries.ids else []) == ([[5, 0, 1, 50]], ids)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,t,y\n1,u,no\n", "lacks columns that the model needs: 'b'"),
        ("1,2\n", "has 2 columns.*trained on 5"),
        ("a,t,b\n1,u,2\n", "no target column 'y'"),
        ("a,t,b,y\nx,u,2,no\n1,u,2,no\n", "line 2, column 1.*'x' is not a number"),
        ("a,t,b,y\n1,u,2,maybe\n", r"line 2.*'maybe' is not one of the model's classes \(no, yes"),
        ("1 1:2\n", "is a LIBSVM file"),
    ],
)
def test_a_later_file_that_does_not_fit_is_refused(write, text, message):
    data = training_data(write(TABLE))
    with pytest.raises(ValueError, match=message):
        read_for_evaluation(write(text), Reading(), data.schema, data.classes)


def test_names_match_however_their_words_are_joined(write):
    schema = training_data(write("fixed acidity,x1.5,y\n1,2,3\n4,5,6\n7,8,8\n")).schema
    for name in ("fixed.acidity", "FixedAcidity", "fixed-acidity", "FIXED_ACIDITY"):
        queries = read_for_prediction(write(f"x15,X1.5,{name}\n1,2,3\n"), Reading(), schema)
        assert rows_of(queries.X) == [[3, 2]]


def test_a_holdout_keeps_the_class_balance_and_is_not_learnt_from(write):
    data = training_data(
        write("a,y\n" + "".join(f"{n},{n % 5 == 0}\n" for n in range(100))), holdout=0.25
    )
    kept, held = data.training.X[:, 0], data.holdout.X[:, 0]
    assert sorted([*kept, *held]) == list(range(100))
    assert np.bincount(data.holdout.y).tolist() == [20, 5]
    assert data.holdout.y.tolist() == (held % 5 == 0).tolist()
    assert data.schema.features[0].means == [pytest.approx(kept.mean())]
