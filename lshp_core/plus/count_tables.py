"""The counts from the training users that the experts of LSHP+ read."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events.attributes import attributes
from lshp_core.events.event_log import EventLog
from lshp_core.plus import context_keys
from lshp_core.plus.window_kernels import EventStream
from lshp_core.prediction.queries import Cases
from lshp_core.prediction.transition_counts import (
    KeyFunction,
    TransitionCounts,
    TransitionIndex,
    get_last_action_keys,
)
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray

MAX_SUCCESSORS = 60
MAX_ATTRIBUTES = 3
CATEGORY_TABLE = "category"  # an extra table, whose key function needs the categories
_PRIOR_EVENTS = 10

# The key function of each transition table, by table id.
TABLE_KEY_FUNCTIONS: dict[str, KeyFunction] = {
    "last": get_last_action_keys,
    "last two": context_keys.get_last_two_keys,
    "last and gap": context_keys.get_last_and_gap_keys,
    "last and run": context_keys.get_last_and_run_keys,
    "last new": context_keys.get_last_new_keys,
    "nearby": partial(
        context_keys.get_recent_action_keys, weights=tuple(1 / np.sqrt(np.arange(1, 9)))
    ),
}


class Statistics(NamedTuple):
    popularity: FloatArray  # sums to one
    stickiness: FloatArray  # (n_actions,): the smoothed fraction of its events that are repeats
    tables: dict[str, TransitionCounts]
    stream: EventStream
    categories: IntArray  # (n_actions, n_attributes): the value's code, or -1

    def get_categories(self, log: EventLog) -> IntArray:
        """Return `categories`, padded with -1 for the unseen actions of `log`."""
        n_unseen = len(log.actions) - len(self.categories)
        return (
            np.pad(self.categories, ((0, n_unseen), (0, 0)), constant_values=-1)
            if n_unseen
            else self.categories
        )

    def exclude_user(self, user_log: EventLog) -> Statistics:
        """Subtract one user's counts. The returned tables contain only that user's keys."""
        builder = StatisticsBuilder(user_log, self.get_categories(user_log))
        user_statistics = builder.build_statistics(user_log.times <= self.stream.times[-1], None)
        n_actions = len(user_log.actions)
        tables = {
            name: table.subtract_counts(user_statistics.tables[name], n_actions)
            for name, table in self.tables.items()
        }
        return self._replace(
            tables=tables, stream=self.stream.remove_events(user_statistics.stream)
        )


class StatisticsBuilder:
    """Indexes a log once, so that statistics of any subset of its events are quick to count."""

    def __init__(self, log: EventLog, categories: IntArray | None = None) -> None:
        self.log = log
        cases = Cases.from_mask(log, log.has_history)
        self.categories = _encode_categories(log) if categories is None else categories
        key_functions = TABLE_KEY_FUNCTIONS | {
            CATEGORY_TABLE: partial(context_keys.get_category_keys, categories=self.categories)
        }
        self.transition_indexes = {
            name: TransitionIndex(get_keys, cases) for name, get_keys in key_functions.items()
        }
        self.time_order = np.argsort(log.times, kind="stable").astype(np.int32)

    def build_statistics(
        self, is_counted: BoolArray | None = None, max_successors: int | None = MAX_SUCCESSORS
    ) -> Statistics:
        """Count the events in `is_counted`, or all events if it is None."""
        log = self.log
        is_counted = np.ones(len(log), np.bool_) if is_counted is None else is_counted
        counts = np.bincount(log.action_codes[is_counted], minlength=len(log.actions)) + 0.5
        case_mask = is_counted[log.has_history]
        # The last new action mainly predicts the next new action, so count only those.
        subsets = {"last new": case_mask & log.is_first_occurrence[log.has_history]}
        tables = {
            name: index.count_transitions(subsets.get(name, case_mask), max_successors)
            for name, index in self.transition_indexes.items()
        }
        repeats = np.bincount(
            log.action_codes[is_counted & ~log.is_first_occurrence], minlength=len(counts)
        )
        stickiness = (repeats + _PRIOR_EVENTS * (repeats.sum() + 1) / counts.sum()) / (
            counts + _PRIOR_EVENTS
        )
        return Statistics(
            counts / counts.sum(),
            stickiness,
            tables,
            EventStream.from_log(log, self.time_order, is_counted),
            self.categories,
        )


def _encode_categories(log: EventLog) -> IntArray:
    """Encode up to MAX_ATTRIBUTES attributes that group actions, highest cardinality first."""
    action_attributes = attributes(log)[1]
    cardinalities = action_attributes.nunique()
    names = (
        cardinalities[(cardinalities > 1) & (cardinalities <= len(action_attributes) / 2)]
        .nlargest(MAX_ATTRIBUTES)
        .index
    )
    codes = [pd.factorize(action_attributes[name])[0] for name in names]
    return np.array(codes, np.int64).reshape(len(names), len(action_attributes)).T.copy()
