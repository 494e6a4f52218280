"""Check where a command will write before it does any work."""

import os
from collections.abc import Iterable
from pathlib import Path

from .atomic import check_writable


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that cannot be written, or that is an input or another output.

    In an input's folder, it would replace a part, or be taken for one the next time.
    """
    taken = [path for path in inputs if path is not None]
    for output in filter(None, outputs):
        check_writable(output)
        for other in taken:
            if other.is_dir() and _lies_in(output, other):
                raise ValueError(f"cannot write {output}: it lies in {other}, which is an input")
            both_exist = output.exists() and other.exists()
            if output.samefile(other) if both_exist else output.resolve() == other.resolve():
                raise ValueError(
                    f"cannot write {output}: it would replace {other}, which is in use"
                )
        taken.append(output)


def _lies_in(path: Path, folder: Path) -> bool:
    """By any link: to the folder, or from within it."""
    homes = [*path.parent.resolve().joinpath(path.name).parents, *path.resolve().parents]
    for top, folders, files in os.walk(folder, followlinks=True):
        if any(home.exists() and home.samefile(top) for home in homes):
            return True
        parts = filter(Path.exists, (Path(top, name) for name in files))
        if path.exists() and any(map(path.samefile, parts)):
            return True
        folders[:] = [name for name in folders if not name.startswith(".")]
    return False
