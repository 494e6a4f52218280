import os
import signal
import subprocess
import sys

import pytest

from wdbc_gd.io.atomic import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


def write_and_fail(path, error):
    with replacing(path) as draft:
        draft.write_text("half")
        raise error


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_and_nothing_else(write, tmp_path, error):
    path = write("old")
    with pytest.raises(error):
        write_and_fail(path, error)
    with pytest.raises(error):
        write_and_fail(tmp_path / "new", error)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@posix_only
def test_a_process_killed_while_writing_leaves_the_old_file(write):
    program = (
        "import os, sys; from wdbc_gd.io.atomic import replacing\n"
        "with replacing(sys.argv[1]) as draft: draft.write_text('half'); os.kill(os.getpid(), 9)"
    )
    path = write("old")
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert path.read_text() == "old"


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_process_that_is_told_to_end_leaves_no_draft(write, tmp_path, name):
    program = (
        "import os, signal, sys; from wdbc_gd.io.atomic import replacing\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL)\n"
        "with replacing(sys.argv[1]) as draft:\n"
        f" draft.write_text('half'); signal.raise_signal(signal.{name})"
    )
    path = write("old")
    ended = subprocess.run([sys.executable, "-c", program, path])
    assert ended.returncode == -getattr(signal, name)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_the_programs_own_handling_of_signals_is_kept(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    try:
        for handler in signal.SIG_DFL, print:
            signal.signal(signal.SIGTERM, handler)
            with replacing(tmp_path / "new") as draft:
                draft.touch()
                assert (signal.getsignal(signal.SIGTERM) is print) == (handler is print)
            assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)


@posix_only
def test_a_link_stays_a_link_and_the_file_keeps_its_permissions(write, tmp_path):
    (path := write("old")).chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), path.read_text()) == (True, "new")
    assert path.stat().st_mode & 0o777 == 0o640
