"""`wdbc-gd evaluate`."""

from .console import JsonOption, note, print_json
from .file_options import (
    DecimalOption,
    EncodingOption,
    FileArgument,
    MissingOption,
    ModelArgument,
    OffsetOption,
    SheetOption,
    TargetOption,
)
from .measures import print_confusion, print_measures


def evaluate(
    model: ModelArgument,
    file: FileArgument,
    target: TargetOption = None,
    encoding: EncodingOption = None,
    decimal: DecimalOption = None,
    offset: OffsetOption = None,
    missing: MissingOption = None,
    sheet: SheetOption = None,
    json: JsonOption = False,
) -> None:
    """Measure a model's errors on a file that holds the right answers."""
    from ..design.roles import Reading
    from ..estimators.model_file import load_model
    from ..workflow.examples import read_for_evaluation
    from ..workflow.results import labels_of, measure, schema_of

    estimator = load_model(model)
    classes = labels_of(estimator)
    schema = schema_of(estimator, model, offset)
    reading = Reading(
        target=target,
        encoding=encoding,
        missing=missing,
        sheet=sheet,
        offset=offset,
        decimal=decimal,
    )
    examples = read_for_evaluation(file, reading, schema, classes)
    measures = measure(estimator, examples)
    if examples.dropped:
        note(f"Rows dropped for a missing cell: {examples.dropped:,}.")
    if json:
        print_json(measures | {"rows_dropped": examples.dropped})
        return
    print_measures({file.name: measures})
    if classes:
        print()
        print_confusion(measures)
