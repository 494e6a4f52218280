"""Where the classes that released pickles name are now. A class that moves gets a line here.

`pickle` imports a module and asks it for a class. So a module in the table answers for the names
that it no longer has, and one that is gone is made up when it is imported.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

RENAMED = {
    "wdbc_gd.io.schema.Column": "wdbc_gd.design.schema.Column",
    "wdbc_gd.io.schema.Feature": "wdbc_gd.design.schema.Feature",
    "wdbc_gd.io.schema.Schema": "wdbc_gd.design.schema.Schema",
    "wdbc_gd.solvers.steps.Spread": "wdbc_gd.solvers.methods.steps.Spread",
    "wdbc_gd.solvers.stochastic.Progress": "wdbc_gd.solvers.methods.stochastic.Progress",
    "wdbc_kernels.expr.Formula": "wdbc_kernels.losses.expr.Formula",
    "wdbc_kernels.expr.Step": "wdbc_kernels.losses.expr.Step",
    "wdbc_kernels.loss.Loss": "wdbc_kernels.losses.loss.Loss",
}


def _present(module: str, name: str) -> Any:
    if new := RENAMED.get(f"{module}.{name}"):
        home, _, name = new.rpartition(".")
        return getattr(import_module(home), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _answer_for_old_names(module: ModuleType) -> None:
    if any(old.rpartition(".")[0] == module.__name__ for old in RENAMED):
        vars(module).setdefault("__getattr__", partial(_present, module.__name__))


class _Loader:
    """A module's own loader, or none for a module that is gone."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        if self._own:
            module.__loader__ = module.__spec__.loader = self._own
            self._own.exec_module(module)
        _answer_for_old_names(module)


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if "." not in name or not any(old.startswith(f"{name}.") for old in RENAMED):
            return None
        others = (each for each in sys.meta_path if not isinstance(each, _Finder))
        spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        spec = spec or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec.loader)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in {old.rpartition(".")[0] for old in RENAMED} & sys.modules.keys():
        _answer_for_old_names(sys.modules[name])
