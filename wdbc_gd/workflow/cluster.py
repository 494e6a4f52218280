"""The Dask cluster of `train --scheduler`."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np

_BLOCK_BYTES = 128 << 20


@dataclass(frozen=True)
class Connection:
    client: Any  # while it is open, Dask collections are computed by its workers
    workers: int

    def total(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> Any:
        """The sum, in order, of `function` of each part."""
        import dask

        tasks = [dask.delayed(partial(function, part))() for part in parts]
        return reduce(operator.add, dask.compute(*tasks))

    def load(
        self, read: Callable[[Any], tuple[Any, Any]], parts: Sequence[Any], like: tuple[Any, Any]
    ) -> tuple[Any, Any]:
        """Dask arrays of the X and y that workers `read` from each part, in the form of `like`."""
        import dask
        import dask.array as da

        pairs = [dask.delayed(partial(read, part), nout=2)() for part in parts]
        X, y = (
            da.concatenate(
                [
                    da.from_delayed(pair[at], (part.length, *form.shape[1:]), meta=form)
                    for pair, part in zip(pairs, parts, strict=True)
                ]
            )
            for at, form in enumerate(like)
        )
        return X, y

    def share_out(self, X: Any) -> Any:
        """A Dask array of a dense or sparse matrix that is held here."""
        import dask.array as da

        size = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes
        blocks = min(self.workers * (1 + size // (self.workers * _BLOCK_BYTES)), X.shape[0])
        bounds = [at * X.shape[0] // blocks for at in range(blocks + 1)]
        rows = tuple(stop - start for start, stop in pairwise(bounds))
        return da.from_array(X, (rows, X.shape[1]), name=False, asarray=False)


@contextmanager
def connected(address: str | None) -> Iterator[Connection | None]:
    if address is None:
        yield None
        return
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'wdbc-gd[dask]'") from None
    if not address.strip():  # Dask would look for an address of its own
        raise ValueError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    try:
        client = Client(address)
    except (OSError, ValueError, RuntimeError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # its advice is for programmers
        patience = dask.config.get("distributed.comm.timeouts.connect")
        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise ValueError(
                f"the scheduler at {address} has no workers: start one with `dask worker {address}`"
            ) from None
        installed = client.run(lambda: find_spec("wdbc_gd") is not None)
        for worker in (worker for worker, has_it in installed.items() if not has_it):
            raise ValueError(f"the worker at {worker} lacks wdbc-gd: install it on every worker")
        yield Connection(client, len(installed))
