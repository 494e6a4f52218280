"""Check where a command will write before it does any work."""

from collections.abc import Iterable
from pathlib import Path

from .atomic import check_writable


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that cannot be written, or that is an input or another output."""
    taken = [path for path in inputs if path is not None]
    for output in filter(None, outputs):
        check_writable(output)
        for other in taken:
            both_exist = output.exists() and other.exists()
            if output.samefile(other) if both_exist else output.resolve() == other.resolve():
                raise ValueError(
                    f"cannot write {output}: it would replace {other}, which is in use"
                )
        taken.append(output)
