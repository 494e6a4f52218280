"""The cost model, in passes over X. It counts work and reads no clock, so choices repeat."""

from typing import NamedTuple

MOST_HESSIAN_SIDE = 4096  # 134 MB, and about a second to factor
MOST_COMMON = 384  # columns in the dense block of a preconditioner
FACTOR_SPEED = 60  # columns³ that are factored while a pass reads one entry

_CHEAP_HESSIAN = 2e7  # rows × columns²; below it, Python's share of an iteration is the larger
_COLUMNS_A_PASS = 20  # a Hessian takes about as long as one pass for this many columns
_OUTPUTS_A_PASS = 5  # whose arithmetic takes as long as reading X
_LEAST_PASS = 1 << 17  # entries that could be read during Python's share of an iteration
_SPARSE_ROW = 64  # entries; a guess, since a stream does not know how many it has
_SAMPLE_SHARE = 1 / 32


class Dimensions(NamedTuple):
    rows: int
    columns: int
    outputs: int = 1
    sparse: bool = False

    @property
    def size(self) -> int:
        return self.outputs * (self.columns + 1)

    @property
    def hessian_is_cheap(self) -> bool:
        return self.rows * self.size**2 * self.outputs <= _CHEAP_HESSIAN

    def hessian_passes(self, size: int | None = None) -> int:
        """How many passes take as long as a Hessian on so many entries of v, and its factor."""
        size, row = size or self.size, min(self.columns, _SPARSE_ROW if self.sparse else 1 << 62)
        one_pass = max(self.rows * row, _LEAST_PASS) * max(self.outputs / _OUTPUTS_A_PASS, 1)
        products = size * (one_pass if self.outputs == 1 else self.rows * (size + 100))
        return 2 + int((products / _COLUMNS_A_PASS + size**3 / FACTOR_SPEED) / one_pass)

    def sample_rows(self, size: int | None = None, intercepts: int = 0) -> int:
        """How many rows stand in for all in a Hessian of that size; 0 if that would not pay."""
        least = 30 * (self.size if size is None else size) + 2 * intercepts
        count = int(min(max(self.rows * _SAMPLE_SHARE, 2000, least), max(50_000, least)))
        return count if self.rows >= (2 if intercepts else 8) * count else 0
