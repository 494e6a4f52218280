"""The rules of docs/architecture.md that can be checked."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import numba
import pytest

from wdbc_gd import solvers

ROOT = Path(__file__).parents[1]
LAYERS = [
    "io",
    "design",
    "rows",
    "objective",
    "solvers",
    "estimators",
    "inference",
    "linear_model",
    "lab",
    "workflow",
    "bench",
    "cli",
]
SOURCES = {
    path: ast.parse(path.read_text(encoding="utf-8"))
    for folder in ("wdbc_gd", "kernels")
    for path in (ROOT / folder).rglob("*.py")
}


def within(*folders):
    return {p: tree for p, tree in SOURCES.items() if p.is_relative_to(ROOT.joinpath(*folders))}


def imports(path):
    package = ".".join(path.relative_to(ROOT).parent.parts).removeprefix("kernels.")
    for node in ast.walk(SOURCES[path]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_run_one_way(layer):
    above = tuple(f"wdbc_gd.{name}." for name in LAYERS[LAYERS.index(layer) + 1 :])
    files = [*within("wdbc_gd", layer), *within("wdbc_gd", f"{layer}.py")]
    assert files
    assert not [
        (path.name, name) for path in files for name in imports(path) if name.startswith(above)
    ]


def test_inference_uses_only_the_solvers_public_face():
    used = {name for path in within("wdbc_gd", "inference") for name in imports(path)}
    used = {name for name in used if name.startswith("wdbc_gd.solvers")}
    assert used
    assert used <= {f"wdbc_gd.solvers.{name}" for name in solvers.__all__}


def test_no_imports_go_round_in_a_circle():
    def name_of(path):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        return name.removeprefix("kernels.").removesuffix(".__init__")

    modules = set(map(name_of, SOURCES))
    graph = {
        name_of(path): {
            each if each in modules else each.rpartition(".")[0] for each in imports(path)
        }
        - {name_of(path)}
        for path in SOURCES
    }
    assert modules <= set(TopologicalSorter(graph).static_order())


def test_the_kernels_need_nothing_above_them():
    assert not [
        path for path in within("kernels") if any("wdbc_gd" in name for name in imports(path))
    ]


def test_nothing_above_the_backends_tests_a_backends_name():
    found = [
        (path.name, node.lineno)
        for path, tree in within("wdbc_gd").items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and re.search("'(numpy|numba|cupy)'", ast.unparse(node))
    ]
    assert not found


def test_each_class_name_has_one_meaning():
    names = Counter(
        node.name
        for path, tree in SOURCES.items()
        if path.parent.name != "linear_model"  # whose names are scikit-learn's
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1 and name[0] != "_"]


def test_numbas_private_modules_are_imported_in_one_file():
    documented = ("numba.extending.", "numba.types", "numba.core.event")
    users = {
        path.name
        for path in SOURCES
        for name in imports(path)
        if name.startswith("numba.") and not name.startswith(documented)
    }
    assert users == {"private.py"}


@pytest.mark.parametrize(
    "name",
    [
        "core.base.BaseContext.add_linking_libs",
        "core.base.BaseContext.call_internal_no_propagate",
        "core.caching.NullCache",
        "core.ccallback.CFunc.compile",
        *(f"core.cgutils.{each}" for each in ["alloca_once", "alloca_once_value", "for_range"]),
        *(
            f"core.cgutils.{each}"
            for each in ["get_or_insert_function", "global_constant", "memset"]
        ),
        "core.codegen.CPUCodegen.magic_tuple",
        "core.codegen.CodeLibrary.has_dynamic_globals",
        "core.compiler.CompileResult._rebuild",
        "core.compiler.CompileResult._reduce",
        "core.dispatcher.Dispatcher.get_call_template",
        "core.registry.cpu_target.target_context",
        "core.runtime.rtsys.initialize",
        "core.serialize.dumps",
        "np.ufunc.parallel._is_initialized",
    ],
)
def test_numba_still_has_a_private_name_that_we_use(name):
    import wdbc_kernels.cpu.runtime.private  # noqa: F401  (numba loads some modules on demand)

    found = numba
    for part in name.split("."):
        assert hasattr(found, part), f"numba {numba.__version__} no longer has {name}"
        found = getattr(found, part)


def test_numba_still_keeps_a_cache_where_we_replace_it():
    assert hasattr(numba.njit(lambda: 0), "_cache")
