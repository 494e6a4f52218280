"""Assemble the CUDA source of one file under `kernels/`, for given types, sizes and loss."""

import re
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np

from ..losses.expr import Formula
from ..losses.render import cuda_source

OPTIONS = ("--std=c++17",)

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "int64": "long long",
    "float16": "struct Half",
    "bfloat16": "struct Bfloat",
    "float32": "float",
    "float64": "double",
}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


@dataclass(frozen=True)
class Program:
    """What is compiled in one piece. Equal programs have the same source."""

    file: str
    settings: tuple[tuple[str, Any], ...]
    digests: tuple[str, ...]  # they stand for the formulas, which are slow to hash
    formulas: tuple[Formula, ...] = field(compare=False, repr=False)  # the loss, and a smooth one

    def source(self) -> str:
        declarations = "".join(_declaration(name, value) for name, value in self.settings)
        return declarations + self._text(f"{self.file}.cu", set())

    def _text(self, name: str, included: set[str]) -> str:
        if name in included:
            return ""
        included.add(name)
        if name == "loss.cuh":
            return cuda_source(self.formulas[0])
        if name == "smooth.cuh":
            return f"namespace smooth {{\n{cuda_source(self.formulas[1])}}}\n"
        text = (files(__package__) / "kernels" / name).read_text(encoding="ascii")
        return _INCLUDE.sub(lambda match: self._text(match[1], included), text)


def program(file: str, *formulas: Formula, **settings: int | np.dtype) -> Program:
    """A dtype among the settings becomes a type of that name, and a number a constant."""
    return Program(file, tuple(settings.items()), tuple(each.digest for each in formulas), formulas)


def _declaration(name: str, value: int | np.dtype) -> str:
    if isinstance(value, np.dtype):
        return f"using {name} = {_C_TYPES[value.name]};\n"
    return f"constexpr int {name} = {int(value)};\n"
