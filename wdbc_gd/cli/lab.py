"""`wdbc-gd lab`."""

import gc
import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .console import BackendOption, JsonOption, print_json, print_table
from .file_options import EncodingOption

if TYPE_CHECKING:
    from ..lab._experiment import Experiment, Trajectory

Record = dict[str, Any]
_FILES = ("train", "validate")


class Start(StrEnum):
    zeros = "zeros"
    ones = "ones"
    random = "random"


def lab(
    train: Annotated[
        Path | None, typer.Option(help="Training data. By default, the lab's train.data.")
    ] = None,
    validate: Annotated[
        Path | None, typer.Option(help="Validation data. By default, the lab's validate.data.")
    ] = None,
    encoding: EncodingOption = None,
    start: Annotated[
        list[Start] | None,
        typer.Option(help="The first w; random is +1s and -1s. By default, zeros and ones."),
    ] = None,
    sigma: Annotated[
        list[float] | None, typer.Option(help="The step size. By default, 1e-9 and 2e-9.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Steps of each descent.")] = 300,
    seed: Annotated[int, typer.Option(min=0, help="For the random start.")] = 0,
    backend: BackendOption = "auto",
    plot: Annotated[
        Path | None, typer.Option(help="Draw the loss and the fraction wrong to this picture.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Run the breast cancer lab: gradient descent beside the closed form.

    --start and --sigma can be repeated, and every combination is run.
    """
    starts = [str(each) for each in dict.fromkeys(start or (Start.zeros, Start.ones))]
    sigmas = list(dict.fromkeys(sigma or (1e-9, 2e-9)))
    for size in sigmas:
        if not 0 < size < math.inf:
            raise ValueError(f"--sigma must be a finite number above 0, not {size:g}")
    if plot:
        from ..io.outputs import check_outputs
        from ..workflow.plot import check_picture_path

        check_picture_path(plot)
        check_outputs([plot], [train, validate])

    with _collecting_rarely():
        from ..lab import DATA
        from ..lab._experiment import Experiment

        paths = train or DATA / "train.data", validate or DATA / "validate.data"
        experiment = Experiment(*paths, backend, seed, encoding)
        runs = [experiment.descend(each, size, steps) for each in starts for size in sigmas]
        runs.append(experiment.solve())
        (print_json if json else _print)(_describe(experiment, paths, runs))
    if plot:
        from ..lab._plot import plot_descents

        plot_descents(experiment, starts, sigmas, steps, runs[-1].measures, plot)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """The command's time is nearly all imports, whose objects the collector would scan in vain."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _describe(
    experiment: "Experiment", paths: tuple[Path, Path], runs: "list[Trajectory]"
) -> Record:
    sizes = experiment.train.count, experiment.validate.count
    limit = experiment.train.stable_limit

    def describe_run(run: "Trajectory") -> Record:
        loss, *counts = run.measures
        return {
            "method": "descent" if run.start else "closed form",
            **{"start": run.start, "sigma": run.sigma, "steps": run.steps},
            "diverges": run.sigma is not None and run.sigma > limit,
            "loss": loss,
            **{
                name: {"wrong": None if math.isnan(n) else int(n), "fraction_wrong": n / rows}
                for name, n, rows in zip(_FILES, counts, sizes, strict=True)
            },
            **{"seconds": run.seconds, "backend": run.backend},
            "w": dict(zip(experiment.features, run.w.tolist(), strict=True)),
        }

    files = zip(_FILES, paths, sizes, experiment.malignant, strict=True)
    return {
        **{name: {"file": str(path), "rows": n, "malignant": m} for name, path, n, m in files},
        "stable_limit": limit,
        "runs": [describe_run(run) for run in runs],
    }


def _print(result: Record) -> None:
    def wrong(on: Record) -> str:
        return "-" if on["wrong"] is None else f"{on['fraction_wrong']:.3f}"

    rows = [
        [
            f"from {run['start']}" if run["start"] else run["method"],
            run["backend"],
            *([f"{run['sigma']:g}", str(run["steps"])] if run["start"] else ["", ""]),
            f"{run['loss']:.6g}" if math.isfinite(run["loss"]) else "overflow",
            *(wrong(run[name]) for name in _FILES),
            f"{1000 * run['seconds']:.2f} ms",
        ]
        for run in result["runs"]
    ]
    headings = ["run", "backend", "sigma", "steps", "training\nloss"]
    print_table([*headings, "wrong in\ntraining", "wrong in\nvalidation", "time"], rows, 2)
    for paragraph in (_about_stability(result), _about_balance(result)):
        print("", *textwrap.wrap(paragraph, 80, break_on_hyphens=False), sep="\n")


def _about_stability(result: Record) -> str:
    limit = result["stable_limit"]
    text = f"Descent is stable for sigma below 1 / (largest eigenvalue of A'A) = {limit:.6g}."
    diverging = [run["sigma"] for run in result["runs"] if run["diverges"]]
    if diverging and limit:
        sigma = min(diverging)
        text += (
            f" At {sigma:g} it diverges: each step overshoots along that eigenvector, and"
            f" multiplies the error there by {1 - 2 * sigma / limit:.4g}."
        )
    return text


def _about_balance(result: Record) -> str:
    files = [result[name] for name in _FILES]
    shares = [f"{each['malignant'] / each['rows']:.3f}" for each in files]
    counts = [f"{each['malignant']} of {each['rows']}" for each in files]
    text = (
        f"Malignant patients are {counts[0]} in training, and {counts[1]} in validation. Calling"
        f" everyone benign would get {shares[0]} and {shares[1]} wrong"
    )
    return text + ("." if shares[0] == shares[1] else ", so the two columns are not comparable.")
