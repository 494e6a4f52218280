"""`wdbc-gd predict`."""

import codecs
import sys
from pathlib import Path
from typing import Annotated, TextIO, cast

import typer

from .console import note
from .file_options import EncodingOption, FileArgument, IdOption, MissingOption, ModelArgument


def predict(
    model: ModelArgument,
    file: FileArgument,
    output: Annotated[
        Path | None, typer.Option(help="Write the CSV here, not to standard output.")
    ] = None,
    id: IdOption = None,
    encoding: EncodingOption = None,
    missing: MissingOption = None,
) -> None:
    """Write a model's prediction for each row of a file, as CSV."""
    from ..estimators.model_file import read_model
    from ..io.atomic import replacing
    from ..io.examples import Reading, read_for_prediction
    from ..io.outputs import check_outputs
    from ..io.predictions import write_predictions
    from ..workflow.results import predictions

    check_outputs([output], [model, file])
    estimator, schema = read_model(model)
    queries = read_for_prediction(file, Reading(id=id, encoding=encoding, missing=missing), schema)
    results = predictions(estimator, queries.X)
    if dropped := int((~queries.complete).sum()):
        note(f"Rows with a missing cell, whose prediction is left empty: {dropped:,}.")
    if output is None:  # UTF-8 whatever the locale, like the file
        stdout = cast(TextIO, codecs.getwriter("utf-8")(sys.stdout.buffer))
        write_predictions(stdout, queries, results)
        stdout.flush()
        return
    with replacing(output) as draft, draft.open("w", encoding="utf-8", newline="") as written:
        write_predictions(written, queries, results)
