"""`wdbc-gd warmup`."""

from .console import JsonOption, print_json


def warmup(json: JsonOption = False) -> None:
    """Compile the CPU kernels now, as for an image or CI, so that no later run waits."""
    from ..workflow.warmup import warm_up

    folder, entries = warm_up()
    if json:
        print_json({"folder": str(folder), "kernels": entries})
    else:
        print(f"{entries} compiled kernels are in {folder}")
