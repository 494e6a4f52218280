"""What a Hessian costs beside a pass, and so when a sample of the rows pays."""

from .problem import Problem

_CHEAP_HESSIAN = 2e7  # rows × columns²
_COLUMNS_A_PASS = 20  # a Hessian takes about as long as one pass for this many columns
FACTOR_SPEED = 60  # columns³ that are factored while a pass reads one entry
_SAMPLE_SHARE = 1 / 32
_SPARSE_ROW = 64  # entries; a guess, since a stream does not know how many it has


def hessian_is_cheap(problem: Problem) -> bool:
    return problem.rows.shape[0] * problem.size**2 <= _CHEAP_HESSIAN


def hessian_passes(problem: Problem, columns: int | None = None) -> int:
    """About how many passes take as long as one Hessian on so many columns, and its factor."""
    size = problem.size if columns is None else columns
    rows, row = problem.rows.shape
    entries = rows * (min(row, _SPARSE_ROW) if problem.rows.sparse else row)
    return 2 + size // _COLUMNS_A_PASS + size**3 // (FACTOR_SPEED * max(entries, 1 << 17))


def sample_size(problem: Problem, columns: int | None = None) -> int:
    """How many rows stand in for all in a Hessian on so many columns; 0 if that would not pay."""
    rows, size = problem.rows.shape[0], problem.size if columns is None else columns + 1
    count = int(min(max(rows * _SAMPLE_SHARE, 2000, 30 * size), max(50_000, 30 * size)))
    return count if rows >= 8 * count else 0
