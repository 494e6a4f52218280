"""`wdbc-gd evaluate`."""

from .console import JsonOption, note, print_json
from .file_options import (
    EncodingOption,
    FileArgument,
    MissingOption,
    ModelArgument,
    SheetOption,
    TargetOption,
)
from .measures import print_confusion, print_measures


def evaluate(
    model: ModelArgument,
    file: FileArgument,
    target: TargetOption = None,
    encoding: EncodingOption = None,
    missing: MissingOption = None,
    sheet: SheetOption = None,
    json: JsonOption = False,
) -> None:
    """Measure a model's errors on a file that holds the right answers."""
    from ..estimators.model_file import read_model
    from ..io.examples import Reading, read_for_evaluation
    from ..workflow.results import labels_of, measure

    estimator, schema = read_model(model)
    classes = labels_of(estimator)
    reading = Reading(target=target, encoding=encoding, missing=missing, sheet=sheet)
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
