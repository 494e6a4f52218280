"""How times, sizes and ratios are written."""

_BUSY_LOAD = 0.1


def _scaled(value: float, units: dict[str, float]) -> str:
    """Three digits, in the largest of the ascending units that leaves at least 1."""
    fitting = [name for name, size in units.items() if value >= 0.9995 * size]
    unit = fitting[-1] if fitting else next(iter(units))
    number = value / units[unit]
    return f"{number:.3g} {unit}" if number < 999 else f"{number:,.0f} {unit}"


def time_text(seconds: float) -> str:
    return _scaled(seconds, {"µs": 1e-6, "ms": 1e-3, "s": 1})


def size_text(size: float) -> str:
    return _scaled(size, {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12})


def times_text(factor: float) -> str:
    return f"{factor:.{2 if factor < 10 else 1 if factor < 100 else 0}f}×"


def threads_text(threads: int) -> str:
    return f"{threads} thread{'s' * (threads != 1)}"


def busy_text(other_load: float | None) -> str:
    """Empty if the machine was quiet enough."""
    took = f"other work took {other_load or 0:.0%} of its processor time"
    busy = (other_load or 0) >= _BUSY_LOAD
    return f"The machine was busy: {took}, so these timings are less sure." if busy else ""
