"""How many cores a job may use, and work shared out over them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

from gabalab.units import whole

__all__ = ["core_count", "in_order"]

MOST_JOBS = 1024

Task = TypeVar("Task")
Result = TypeVar("Result")


def core_count(jobs: int | None) -> int:
    """`jobs`, or all the cores that this process is allowed, container and scheduler limits included."""
    return cpu_count() if jobs is None else whole("jobs", jobs, 1, MOST_JOBS)


def in_order(work: Callable[[Task], Result], tasks: Iterable[Task], jobs: int) -> Iterator[Result]:
    """`map` on threads. They run only a little ahead of the caller, so that results do not pile up."""
    if jobs == 1:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(jobs) as pool:
        waiting: deque[Future[Result]] = deque()
        for task in tasks:
            waiting.append(pool.submit(work, task))
            if len(waiting) > jobs:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
