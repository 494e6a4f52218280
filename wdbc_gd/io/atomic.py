"""Write a file whole or not at all."""

import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse an output path before long work, rather than after it."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {target}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {target}: there is no folder {target.parent}")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise PermissionError(f"cannot write {target}: permission denied")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write, with the same suffix. It takes the place of `path` if the block succeeds."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device is not replaced
        with _naming(path, Path(path)):
            yield Path(path)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}{Path(path).suffix}")
    with _removed_at_last(draft), _naming(path, draft):
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)


@contextmanager
def _removed_at_last(draft: Path) -> Iterator[None]:
    """Even if a signal ends the process. Only the main thread can see to that."""

    def remove() -> None:
        with suppress(OSError):  # it has taken the file's place, or could not be made
            draft.unlink()

    def end(number: int, frame: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal = []
    if threading.current_thread() is threading.main_thread():
        numbers = (getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGHUP"))
        fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, end)
        yield
    finally:
        remove()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _naming(path: str | os.PathLike[str], draft: Path) -> Iterator[None]:
    """A full disk names no file, and other errors name the draft, which the user never saw."""
    try:
        yield
    except OSError as error:
        if error.errno is None or str(error.filename) not in ("None", str(draft)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
