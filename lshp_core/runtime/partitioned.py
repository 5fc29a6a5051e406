"""Map-reduce over partitions of the users, with one interface for a process and a cluster."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import pandas as pd

from lshp_core.runtime.progress import Progress


def add_elementwise(left: Any, right: Any) -> Any:
    """Add numbers, arrays, or nested tuples of them."""
    return (
        tuple(map(add_elementwise, left, right, strict=True))
        if isinstance(left, tuple)
        else left + right
    )


class Partitioned[Value]:
    """One value per partition of the users. This class has one; a cluster's subclass has many.

    No user spans two partitions, and all share the full log's actions, clock and end. Functions are
    sent to the partitions, so they must be picklable.
    """

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def sample(self) -> Value:
        """A value for reading shared metadata. On a cluster, it is of a random user sample."""
        return self._value

    def map[Result](self, function: Callable[[Value], Result]) -> Partitioned[Result]:
        return Partitioned(function(self._value))

    def gather[Result](self, function: Callable[[Value], Result]) -> list[Result]:
        return [function(self._value)]

    def map_reduce[Result](
        self,
        function: Callable[[Value], Result],
        combine: Callable[[Result, Result], Result] = add_elementwise,
    ) -> Result:
        return reduce(combine, self.gather(function))

    def gather_user_rows(
        self, function: Callable[[Value, Progress], pd.DataFrame], progress: Progress
    ) -> pd.DataFrame:
        """Concatenate the tables of all partitions, sorted by their `user` column."""
        return function(self._value, progress)
