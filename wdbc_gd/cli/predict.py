"""`wdbc-gd predict`."""

import codecs
import sys
from pathlib import Path
from typing import Annotated, TextIO, cast

import typer

from .console import note
from .file_options import (
    DecimalOption,
    EncodingOption,
    FileArgument,
    IdOption,
    MissingOption,
    ModelArgument,
    OffsetOption,
    SheetOption,
)


def predict(
    model: ModelArgument,
    file: FileArgument,
    output: Annotated[
        Path | None, typer.Option(help="Write here: CSV, or as .tsv or .parquet says.")
    ] = None,
    id: IdOption = None,
    encoding: EncodingOption = None,
    decimal: DecimalOption = None,
    offset: OffsetOption = None,
    missing: MissingOption = None,
    sheet: SheetOption = None,
) -> None:
    """Write a model's prediction for each row of a file, as CSV."""
    from ..design.roles import Reading
    from ..estimators.model_file import load_model
    from ..io.outputs import check_outputs
    from ..io.predictions import check_predictions_path, save_predictions, write_predictions
    from ..workflow.examples import read_for_prediction
    from ..workflow.results import predictions, schema_of

    check_outputs([output], [model, file])
    if output:
        check_predictions_path(output)
    estimator = load_model(model)
    schema = schema_of(estimator, model, offset)
    reading = Reading(
        id=id, encoding=encoding, missing=missing, sheet=sheet, offset=offset, decimal=decimal
    )
    queries = read_for_prediction(file, reading, schema)
    results = predictions(estimator, queries.X, queries.offset)
    if dropped := int((~queries.complete).sum()):
        note(f"Rows with a missing cell, whose prediction is left empty: {dropped:,}.")
    if output is None:  # UTF-8 whatever the locale, like the file
        stdout = cast(TextIO, codecs.getwriter("utf-8")(sys.stdout.buffer))
        write_predictions(stdout, results, queries.complete, queries.ids)
        stdout.flush()
        return
    save_predictions(output, results, queries.complete, queries.ids)
