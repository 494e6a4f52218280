"""`wdbc-gd train`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .console import BackendOption, JsonOption, note, print_json
from .file_options import (
    DecimalOption,
    EncodingOption,
    FileArgument,
    IdOption,
    MissingOption,
    SheetOption,
    TargetOption,
    reading_option,
)
from .train_report import describe_data, describe_fit, print_data, print_fit, showing_progress

if TYPE_CHECKING:
    from ..design.roles import Reading
    from ..workflow.cluster import Connection
    from ..workflow.examples import Examples, TrainingData
    from ..workflow.streaming import StreamedData


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class ClassWeight(StrEnum):
    balanced = "balanced"


def _model(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="The model", **settings)


def _by_column(help: str) -> Any:
    return _model(f"{help}; repeatable.", metavar="[COLUMN=]VALUE")


def _solver(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="The solver", **settings)


def _errors(help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Standard errors", **settings)


def train(
    file: FileArgument,
    model: Annotated[Path | None, typer.Option(help="Save the model here, as JSON.")] = None,
    validate: Annotated[Path | None, typer.Option(help="Also measure on this file.")] = None,
    holdout: Annotated[
        float | None, typer.Option(help="Keep this fraction of the rows back, and measure on it.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the objective's descent here, or what --cv found.")
    ] = None,
    json: JsonOption = False,
    target: TargetOption = None,
    id: IdOption = None,
    ignore: Annotated[
        list[str] | None, reading_option("A column to leave out; repeatable.", metavar="COLUMN")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        reading_option("A column whose numbers are codes; repeatable.", metavar="COLUMN"),
    ] = None,
    offset: Annotated[
        str | None,
        reading_option("A column added to the score, such as log exposure.", metavar="COLUMN"),
    ] = None,
    weight: Annotated[
        str | None, reading_option("The column of the rows' weights.", metavar="COLUMN")
    ] = None,
    sheet: SheetOption = None,
    validate_sheet: Annotated[str | None, reading_option("The sheet of --validate.")] = None,
    encoding: EncodingOption = None,
    decimal: DecimalOption = None,
    missing: MissingOption = None,
    stream: Annotated[
        bool,
        reading_option("Leave Parquet or .npy rows on disk, for every pass to read.", "--stream"),
    ] = False,
    scheduler: Annotated[
        str | None, _solver("Fit on the workers of this Dask scheduler.", metavar="ADDRESS")
    ] = None,
    task: Annotated[
        Task | None, _model("By default, classification for a text or two-valued target.")
    ] = None,
    loss: Annotated[
        str | None, _model("By default, logistic or half_squared; softmax couples the classes.")
    ] = None,
    delta: Annotated[float | None, _model("Where the huber loss turns linear.")] = None,
    power: Annotated[float | None, _model("Of the tweedie loss, from 1 to 2.")] = None,
    level: Annotated[float | None, _model("The quantile that the quantile loss fits.")] = None,
    theta: Annotated[float | None, _model("Of negative_binomial: less is more variance.")] = None,
    alpha: Annotated[
        float | None, _model("The penalty's strength. By default 1/rows, or 0 for regression.")
    ] = None,
    cv: Annotated[
        int | None, _model("Choose alpha by cross-validation on K folds.", metavar="K", min=2)
    ] = None,
    rule: Annotated[
        str | None, _model("What --cv takes: min, the best alpha; or 1se, the largest near it.")
    ] = None,
    l1_ratio: Annotated[
        list[float] | None, _model("The L1 share of the penalty; by default 0. --cv takes several.")
    ] = None,
    penalty_factor: Annotated[list[str] | None, _by_column("Its share of the penalty")] = None,
    lower: Annotated[list[str] | None, _by_column("The least coefficient")] = None,
    upper: Annotated[list[str] | None, _by_column("The greatest coefficient")] = None,
    penalty_groups: Annotated[
        list[str] | None, _by_column("Its group, or `columns` to keep or drop each as a whole")
    ] = None,
    fit_intercept: Annotated[bool, _model("Add a constant to the score.")] = True,
    standardize: Annotated[bool, _model("Make the penalty blind to the columns' units.")] = True,
    class_weight: Annotated[ClassWeight | None, _model("Give each class equal weight.")] = None,
    solver: Annotated[str, _solver("The algorithm; auto picks one for the loss.")] = "auto",
    backend: BackendOption = "auto",
    tol: Annotated[float | None, _solver("The relative gap to the optimum to stop at.")] = None,
    max_iter: Annotated[int | None, _solver("The most iterations; epochs for sgd.")] = None,
    step: Annotated[float | None, _solver("The step size of gd and sgd.")] = None,
    schedule: Annotated[str | None, _solver("How the step size changes.")] = None,
    batch_size: Annotated[int, _solver("Rows per step of sgd.")] = 1,
    average: Annotated[bool, _solver("Average the steps of sgd.")] = False,
    shuffle: Annotated[bool, _solver("Shuffle the rows for each epoch of sgd.")] = True,
    random_state: Annotated[int, _solver("The seed for shuffling and --holdout.", min=0)] = 0,
    summary: Annotated[
        bool, _errors("Fit without a penalty, and list each term with its error.", "--summary")
    ] = False,
    robust: Annotated[bool, _errors("Do not trust the loss's variance.", "--robust")] = False,
    clusters: Annotated[
        list[str] | None,
        _errors("Rows that share it are dependent; once or twice.", "--cluster", metavar="COLUMN"),
    ] = None,
) -> None:
    """Fit a linear model to a file, and report how well it does."""
    from wdbc_kernels.losses import FAMILIES

    from ..design.roles import Reading
    from ..io.outputs import check_outputs
    from ..workflow.cluster import connected
    from ..workflow.examples import read_for_evaluation

    options = {
        "loss": loss,
        "delta": delta,
        "power": power,
        "level": level,
        "theta": theta,
        "alpha": alpha,
        "l1_ratio": l1_ratio and l1_ratio[0],
        "standardize": standardize,
        "penalty_factor": penalty_factor,
        "lower": lower,
        "upper": upper,
        "penalty_groups": penalty_groups,
        "fit_intercept": fit_intercept,
        "class_weight": class_weight and class_weight.value,
        "solver": solver,
        "backend": backend,
        "tol": tol,
        "max_iter": max_iter,
        "step": step,
        "schedule": schedule,
        "batch_size": batch_size,
        "average": average,
        "shuffle": shuffle,
        "random_state": random_state,
    }
    if validate and holdout is not None:
        raise ValueError("give --validate or --holdout, not both")
    if cv and alpha is not None:
        raise ValueError("--cv chooses alpha: give --cv or --alpha, not both")
    if not cv and (rule or len(l1_ratio or ()) > 1):
        raise ValueError("--rule, and more than one --l1-ratio, go with --cv")
    if validate_sheet and not validate:
        raise ValueError("--validate-sheet goes with --validate")
    if ((robust or clusters) and not summary) or len(clusters or ()) > 2:
        raise ValueError("--robust, and one or two of --cluster, go with --summary")
    if summary and (cv or alpha):
        raise ValueError("--summary is for a model without a penalty: leave out --cv and --alpha")
    if summary:
        options["alpha"] = 0.0
    check_outputs([model, plot], [file, validate])
    if plot:
        from ..workflow.plot import check_picture_path, plot_fit, plot_tuning

        check_picture_path(plot)

    with connected(scheduler) as cluster:
        reading = Reading(
            target,
            id,
            ignore or (),
            encoding,
            missing,
            sheet,
            categorical or (),
            offset,
            weight,
            decimal,
            clusters or (),
        )
        # Counts may take only two values, and classes may be numbered.
        if task is None and loss in {"softmax", *FAMILIES} - {"probit", "cloglog"}:
            task = Task.classification if loss == "softmax" else Task.regression
        data, validation = _read(file, reading, task, holdout, random_state, stream, cluster)
        if validate:  # its columns are found through the schema, as they may be in another order
            reading = Reading(
                encoding=encoding, missing=missing, sheet=validate_sheet, decimal=decimal
            )
            validation = read_for_evaluation(validate, reading, data.schema, data.classes)
            if validation.dropped:
                note(f"Rows of {validate} dropped for a missing cell: {validation.dropped:,}.")

        # Only now, so that a mistake in a file is reported sooner, and reading has more memory.
        from ..estimators.model_file import save_model
        from ..workflow.fitting import fit, make_estimator, solutions
        from ..workflow.results import largest_coefficients, measure
        from ..workflow.summarising import described, require_summary
        from ..workflow.tuning import Search

        estimator = make_estimator(data, options)
        if summary:
            require_summary(estimator, data, has_model_errors=not (robust or clusters))
        understood = describe_data(data)
        if not json:
            print_data(str(file), understood)

        start = time.perf_counter()
        with showing_progress():
            search = Search(cv, l1_ratio or [0.0], rule or "min") if cv else None
            fitted = fit(estimator, data, cluster, search)
        facts = describe_fit(estimator, time.perf_counter() - start)
        facts["largest_coefficients"] = largest_coefficients(estimator, data.schema)
        if fitted.tuning:
            facts["cross_validation"] = fitted.tuning.described()
        measures = {"training": fitted.measure()}
        errors = fitted.summary("robust" if robust else "model") if summary else None
    if validation:
        measures["validation"] = measure(estimator, validation)

    if plot and fitted.tuning:
        plot_tuning(fitted.tuning, estimator.alpha, data.schema, data.classes, plot)
    elif plot:
        plot_fit(solutions(estimator), data.classes, plot)
    if model:
        save_model(estimator, model)
    if json:
        print_json(
            understood | facts | measures | ({"summary": described(errors)} if errors else {})
        )
    elif errors:
        print_fit(facts | {"largest_coefficients": []}, measures)
        print(f"\n{errors}")
    else:
        print_fit(facts, measures)
    note(f"Saved the model to {model}." if model else "To keep the model, add --model FILE.json.")


def _read(
    file: Path,
    reading: "Reading",
    task: str | None,
    holdout: float | None,
    seed: int,
    stream: bool,
    cluster: "Connection | None",
) -> "tuple[TrainingData | StreamedData, Examples | None]":
    """The rows to train on, and any that are held out."""
    from ..workflow.examples import read_for_training

    if stream or cluster:
        from ..workflow.streaming import can_be_streamed, read_streamed

        if stream or can_be_streamed(file):
            if holdout is not None or reading.missing == "drop":
                option = "--stream" if stream else "--scheduler"
                raise ValueError(
                    f"with {option}, every row of {file} is used, so --holdout and --missing drop "
                    "do not apply; use --missing mean, and measure on another file with --validate"
                )
            if reading.sheet:
                raise ValueError(f"{file} is not a workbook, so it has no sheet {reading.sheet!r}")
            return read_streamed(file, reading, task, cluster), None
    data = read_for_training(file, reading, task, holdout, seed)
    return data, data.holdout
