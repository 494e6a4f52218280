from pathlib import Path

from wdbc_gd.io.examples import Reading, read_for_training

DATA = Path(__file__).parents[2] / "data"


def training_data(path, target="y", task=None, holdout=None, **reading):
    return read_for_training(path, Reading(target=target, **reading), task, holdout)


def kaggle_form(text):
    """The lab's rows under Kaggle's header, which ends in a comma that the rows lack."""
    measures = "radius texture perimeter area smoothness compactness concavity".split()
    measures += ["concave points", "symmetry", "fractal_dimension"]
    names = [f"{measure}_{kind}" for kind in ("mean", "se", "worst") for measure in measures]
    return "".join(f'"{name}",' for name in ["id", "diagnosis", *names]) + "\n" + text
