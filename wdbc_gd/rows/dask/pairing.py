"""Keep the rows of X with their targets where Dask has reordered them.

The order after a shuffle or a merge depends on how the input was partitioned, which Dask varies
with the columns that are asked for. On disk it also depends on which task happens to finish first.
So collections must share such steps, or else run their own on equal partitions and in turn.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from uuid import uuid4

from dask.core import istask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias

# In the names of tasks: what a reordering gives, and what it takes in.
_OUTPUT = re.compile(r"(disk|task|p2p)shuffle|hashjoinp2p|broadcastjoin|blockwisemerge")
_INPUT = re.compile(r"shuffle-(partition|transfer)|hash-join-transfer")

Blocks = dict[str, list[Any]]  # delayed, by the name of the argument


def paired(blocks: Blocks, in_memory: Iterable[str]) -> Blocks:
    """The same blocks, such that one computation of them all gives their rows in one order."""
    # A block's graph has the tasks of all the blocks.
    tasks = {name: _tasks(each[0].dask) for name, each in blocks.items()}
    tasks |= {name: set() for name in in_memory}
    outputs = [{task for task in each if _OUTPUT.search(task[0])} for each in tasks.values()]
    if all(each == outputs[0] for each in outputs):
        return blocks
    plans = {name: _plan(each) for name, each in tasks.items()}
    for name in (name for name, plan in plans.items() if plan != plans["X"]):
        raise ValueError(
            f"the rows of X and {name} may not be in the same order, since Dask shuffles, sorts or "
            f"merges them apart: pass columns of one frame, as in X=frame[features] and "
            f"{name}=frame[column], or take them from frame.persist()"
        )
    return _writing_in_turn(blocks)


def _tasks(graph: Mapping[Any, Any]) -> set[tuple[str, int]]:
    """Each step's name with each of its partitions. What was persisted is no task."""
    found = set()
    for key, task in graph.items():
        if fused := [each for each in getattr(task, "args", ())[:1] if isinstance(each, dict)]:
            found |= _tasks(fused[0])  # its own name tells only some of its steps
        elif isinstance(key, tuple) and key[1:] and istask(task) and not isinstance(task, Alias):
            found.add(key[:2])
    return found


def _plan(tasks: Iterable[tuple[str, int]]) -> Counter[str]:
    """How many tasks each kind of reordering has."""
    found = (_OUTPUT.search(name) or _INPUT.search(name) for name, _ in tasks)
    return Counter(match[0] for match in found if match)


def _writing_in_turn(blocks: Blocks) -> Blocks:
    """A shuffle on disk appends each partition only once it has appended the one before."""
    graph = dict(HighLevelGraph.merge(*(block.dask for each in blocks.values() for block in each)))
    for key in graph:
        if isinstance(key, tuple) and key[0].startswith("shuffle-partition") and key[1]:
            graph[key] = (_after, (key[0], key[1] - 1), *graph[key])
    layer = f"wdbc-gd-paired-{uuid4().hex}"
    whole = HighLevelGraph.from_collections(layer, graph)
    return {
        name: [Delayed(block.key, whole, layer=layer) for block in each]
        for name, each in blocks.items()
    }


def _after(earlier: None, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
