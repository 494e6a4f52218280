import pickle
import sys
from pkgutil import resolve_name

import pytest

from wdbc_gd import Solution, renamed


def unpickled_class(name):
    return pickle.loads("c{}\n{}\n.".format(*name.rsplit(".", 1)).encode())


@pytest.mark.parametrize("old", renamed.RENAMED)
def test_each_old_name_leads_to_its_class(old):
    assert unpickled_class(old) is resolve_name(renamed.RENAMED[old])


@pytest.mark.parametrize("module", ["shelf.gone.deeper", "shelf.kept"])
def test_a_class_is_found_whether_or_not_its_module_remains(module, tmp_path, monkeypatch):
    (tmp_path / "shelf").mkdir()
    (tmp_path / "shelf" / "kept.py").write_text("Other = int\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(renamed.RENAMED, f"{module}.Old", "wdbc_gd.Solution")
    try:
        assert unpickled_class(f"{module}.Old") is Solution
        assert unpickled_class("shelf.kept.Other") is int
        with pytest.raises(AttributeError, match="Absent"):
            unpickled_class(f"{module}.Absent")
    finally:
        for name in [name for name in sys.modules if name.startswith("shelf")]:
            del sys.modules[name]
