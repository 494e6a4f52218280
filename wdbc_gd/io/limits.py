"""What is refused because it cannot fit, or cannot be what the user meant."""

import os
import sys

from wdbc_kernels.cgroups import memory_limit

MAX_LIBSVM_INDEX = 100_000_000  # the widest public LIBSVM data set has 55 million
MAX_CLASSES = 1_000
STREAM_INSTEAD = "`train --stream` takes Parquet and .npy files of any size"


def is_one_per_row(distinct: int, rows: int) -> bool:
    """Names, dates and free text: nothing learnt from one row would apply to another."""
    return distinct > 20 and distinct > 0.9 * rows


def available_memory() -> float:
    """Bytes that this process may use, as far as the system tells."""
    limits = [memory_limit()]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def check_memory(size: float, work: str, way_out: str) -> None:
    if size > (memory := available_memory()):
        raise ValueError(
            f"{work} needs about {size / 1e9:,.1f} GB of memory, and there is "
            f"{memory / 1e9:,.1f} GB; {way_out}"
        )
