"""Tests for differences in action and transition rates between two user groups or periods.

Both are empirical rates, with standard errors clustered by user. The fit only selects the pairs to
test.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.events.transitions import count_transitions
from lshp_core.events.user_weights import (
    count_down_weighted_users,
    describe_down_weighting,
    mark_retained_events,
)
from lshp_core.hawkes.fit import Fit
from lshp_core.reading.settings import Moment
from lshp_core.reading.times.timestamps import parse_time_setting
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.stats.multiple_testing import FALSE_DISCOVERY_RATE, adjust_benjamini_yekutieli
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent

MIN_USERS = 10
MIN_EXPECTED_COUNT = 5
# If a target follows one source this many times as often as all other sources, in both count and
# rate, it has no baseline popularity apart from that link.
_DOMINANT_SOURCE_RATIO = 4
_MIN_ATTRIBUTED_SHARE = 0.25


class Sides(NamedTuple):
    names: tuple[str, str]
    events: tuple[BoolArray, BoolArray]


class Differences(NamedTuple):
    """The tested links and actions, by significance. `first` and `second` are the sides' rates."""

    names: tuple[str, str]
    users: tuple[int, int]
    links: pd.DataFrame  # rate: the share of a source's events that the target directly follows
    actions: pd.DataFrame  # rate: an action's share of all events
    down_weighted: int = 0  # users with events that the rates omit, and the count columns include

    @property
    def found(self) -> pd.DataFrame:
        return self.links[self.links["differs"]]

    @property
    def found_actions(self) -> pd.DataFrame:
        return self.actions[self.actions["differs"]]

    def summary(self) -> list[Sentence]:
        """Describe the two sides, their link differences and their action differences."""
        first, second = map(Name, self.names)
        sides_text: Sentence = [
            first,
            f" ({format_count(self.users[0], 'user')}) against ",
            second,
            f" ({self.users[1]:,}).",
            *describe_down_weighting(self.down_weighted),
        ]
        return [sides_text, self._describe_links(), self._describe_actions()]

    def _describe_links(self) -> Sentence:
        counts_text = _describe_test_counts(
            len(self.found), len(self.links), "link", "by more than popularity explains"
        )
        for top in self.found.head(1).itertuples():
            return [
                f"{counts_text} Most clearly, after ",
                Name(top.source),
                ", ",
                Name(top.target),
                " came next ",
                *self._describe_rates(top, "of the time"),
                f" Of the users who did the first, {_format_user_shares(top)} "
                "ever went straight on to it.",
            ]
        return [counts_text]

    def _describe_actions(self) -> Sentence:
        counts_text = _describe_test_counts(
            len(self.found_actions), len(self.actions), "action", "in popularity"
        )
        for top in self.found_actions.head(1).itertuples():
            return [
                f"{counts_text} Most clearly, ",
                Name(top.action),
                " is ",
                *self._describe_rates(top, "of events"),
                f" Of their users, {_format_user_shares(top)} did it at all.",
            ]
        return [counts_text]

    def _describe_rates(self, row: Any, unit: str) -> Sentence:
        # With down-weighted users, a rate is not the ratio of its counts.
        first_counts, second_counts = (
            "" if self.down_weighted else f" ({events:,} of {out_of:,})"
            for events, out_of in (
                (row.first_events, row.first_out_of),
                (row.second_events, row.second_out_of),
            )
        )
        return [
            f"{format_percent(row.first)} {unit} for ",
            Name(self.names[0]),
            f"{first_counts}, and {format_percent(row.second)} for ",
            Name(self.names[1]),
            f"{second_counts}.",
        ]


class _Counts(NamedTuple):
    """One side's counts, with a row for each user of the full log."""

    events: sparse.csr_array  # shape (n_users, 1)
    actions: sparse.csr_array
    links: sparse.csr_array
    target_totals: FloatArray


class _Rates(NamedTuple):
    """Counts of shape (2, n_tested), by side, for the columns with enough events to test."""

    tested: IntArray
    events: FloatArray
    out_of: FloatArray
    error: FloatArray  # the standard error of the difference

    @property
    def pooled(self) -> FloatArray:
        return self.events.sum(axis=0) / self.out_of.sum(axis=0)

    @property
    def difference(self) -> FloatArray:
        return np.subtract(*self.events / self.out_of)


def by_users(
    log: EventLog,
    first: BoolArray | IntArray,
    second: BoolArray | IntArray | None = None,
    names: tuple[str, str] = ("these users", "the rest"),
) -> Sides:
    """Split users into two groups. A user who is in both is assigned to the first.

    Args:
        log: The event log, from `read_log`.
        first: A mask over `log.users`, such as `in_segment` returns, or indices into it.
        second: A mask or indices for the second group. By default, all other users.
        names: The labels of the two groups.

    Returns:
        The sides, for `compare_links`.
    """
    masks = np.zeros((2, len(log.users)), np.bool_)
    masks[0, first] = True
    masks[1, ~masks[0] if second is None else second] = True
    return Sides(names, (masks[0, log.user_codes], (masks[1] & ~masks[0])[log.user_codes]))


def by_date(log: EventLog, date: Moment) -> Sides:
    """Split sessions by their start time.

    Args:
        log: The event log, from `read_log`.
        date: The first day of the second side.

    Returns:
        The sides, for `compare_links`.
    """
    is_before = log.session_start_times < parse_time_setting(date, log.zone, "The date")
    return Sides((f"before {date}", f"from {date}"), (is_before, ~is_before))


def compare_links(
    log: EventLog, fit: Fit, sides: Sides, progress: Progress = ignore_progress
) -> Differences:
    """Test which actions differ in popularity between two sides, and which links beyond that.

    Args:
        log: The event log, from `read_log`.
        fit: The `fit_` of a model fitted on `log`. It selects the pairs to test.
        sides: The result of `by_users` or `by_date`.
        progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

    Returns:
        The tables `links` and `actions`, in which `differs` marks the significant rows.
    """
    present = [np.logical_or.reduceat(events, log.user_offsets[:-1]) for events in sides.events]
    users = int(present[0].sum()), int(present[1].sum())
    if min(users) < MIN_USERS:
        raise InputError(
            f"Each side needs at least {MIN_USERS} users, and these "
            f"have {users[0]:,} and {users[1]:,}."
        )
    links = _select_attributable_links(fit)
    is_retained = mark_retained_events(log)
    exact_counts = []
    counts = []
    for side, events in enumerate(sides.events):
        progress(side / 3, "Counting what came next")
        exact_counts.append(_count_side(log, events, links))
        counts.append(
            exact_counts[-1] if is_retained.all() else _count_side(log, events & is_retained, links)
        )
    progress(2 / 3, "Comparing the two sides")
    return Differences(
        sides.names,
        users,
        _build_link_table(log, counts, exact_counts, links),
        _build_action_table(log, counts, exact_counts),
        count_down_weighted_users(log, is_retained),
    )


def _select_attributable_links(fit: Fit) -> sparse.csc_array:
    """Drop the links whose transitions mostly have other causes, which would confound the test."""
    links = fit.attributed.links.copy()
    follow_ons = links.data / fit.events_per_action[links.indices]
    links.data *= follow_ons >= _MIN_ATTRIBUTED_SHARE * fit.evidence.links["next_rate"].to_numpy()
    links.eliminate_zeros()
    return links


def _count_side(log: EventLog, event_mask: BoolArray, links: sparse.csc_array) -> _Counts:
    side = log.select_events(event_mask)
    is_present = np.logical_or.reduceat(event_mask, log.user_offsets[:-1])
    rows = np.append(0, np.cumsum(is_present))
    transitions = count_transitions(side, links)
    matrices = (
        sparse.csr_array(side.events_per_user[:, None].astype(float)),
        side.counts,
        transitions.by_user,
    )
    events, actions, by_link = (
        sparse.csr_array(
            (matrix.data, matrix.indices, matrix.indptr[rows]), (len(is_present), matrix.shape[1])
        )
        for matrix in matrices
    )
    return _Counts(events, actions, by_link, transitions.target_totals)


def _build_action_table(
    log: EventLog, counts: list[_Counts], exact_counts: list[_Counts]
) -> pd.DataFrame:
    actions = [side.actions for side in counts]
    events = [side.events for side in counts]
    trial_columns = np.zeros(len(log.actions), np.int64)
    rates = _compare_rates(actions, events, trial_columns)
    totals = [
        _sum_counts(side.actions, side.events, rates.tested, trial_columns[rates.tested])
        for side in exact_counts
    ]
    columns = {"action": log.actions[rates.tested]}
    return _build_table(columns, rates, totals, np.abs(rates.difference) / rates.error)


def _build_link_table(
    log: EventLog, counts: list[_Counts], exact_counts: list[_Counts], links: sparse.csc_array
) -> pd.DataFrame:
    sources, targets = links.tocoo().coords
    rates = _compare_rates(
        [side.links for side in counts], [side.actions for side in counts], sources
    )
    sources = sources[rates.tested]
    targets = targets[rates.tested]
    baseline_counts = (
        np.array([side.target_totals[targets] for side in counts]) - rates.events + 0.5
    )
    baseline_totals = np.array([[side.events.sum()] for side in counts]) - rates.out_of + 1
    # The difference must be significant against both equal rates and rates proportional to the
    # target's baseline rates.
    popularity_effect, popularity_error = _estimate_popularity_effect(
        rates, baseline_counts, baseline_totals
    )
    raw_z = rates.difference / rates.error
    adjusted_z = (rates.difference - popularity_effect) / np.hypot(rates.error, popularity_error)
    z = np.minimum(np.abs(raw_z), adjusted_z * np.sign(raw_z)).clip(0)
    totals = [_sum_counts(side.links, side.actions, rates.tested, sources) for side in exact_counts]
    return _build_table(
        {"source": log.actions[sources], "target": log.actions[targets]}, rates, totals, z
    )


def _estimate_popularity_effect(
    rates: _Rates, baseline_counts: FloatArray, baseline_totals: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the difference that the target's baseline rates predict, and its standard error.

    The baseline rate is `baseline_counts`, the transitions to the target from other sources, over
    `baseline_totals`, the events of those sources.
    """
    baseline_rate = baseline_counts / baseline_totals
    expected = baseline_rate * rates.events.sum(axis=0) / (baseline_rate * rates.out_of).sum(axis=0)
    has_baseline = (
        _DOMINANT_SOURCE_RATIO * baseline_counts.sum(axis=0) > rates.events.sum(axis=0)
    ) | (
        _DOMINANT_SOURCE_RATIO * baseline_counts.sum(axis=0) / baseline_totals.sum(axis=0)
        > rates.pooled
    )
    error = rates.pooled * np.sqrt((1 / baseline_counts).sum(axis=0))
    return np.subtract(*expected) * has_baseline, error * has_baseline


def _compare_rates(
    successes: list[sparse.csr_array], trials: list[sparse.csr_array], trial_columns: IntArray
) -> _Rates:
    """Compute each side's rates, with a standard error clustered by user.

    `successes` and `trials` hold one matrix per side, with a row per user. `trial_columns` maps
    each column of `successes` to its column of `trials`.
    """
    events = np.array([matrix.sum(axis=0) for matrix in successes])
    out_of = np.array([matrix.sum(axis=0)[trial_columns] for matrix in trials])
    pooled = events.sum(axis=0) / np.maximum(out_of.sum(axis=0), 1)
    tested = np.flatnonzero(pooled * out_of.min(axis=0) >= MIN_EXPECTED_COUNT)
    successes = [matrix[:, tested] for matrix in successes]
    trial_columns = trial_columns[tested]
    pooled = pooled[tested]

    def sum_cross_products(side: int, other: int) -> FloatArray:
        entries = successes[side].tocoo()
        counts = trials[other][entries.row, trial_columns[entries.col]] if entries.nnz else 0
        return np.bincount(entries.col, entries.data * counts, len(tested)).astype(float)

    def sum_residual_products(left: int, right: int) -> FloatArray:
        """Sum over users the product of their residuals on the sides `left` and `right`."""
        return (
            (successes[left] * successes[right]).sum(axis=0)
            - pooled * (sum_cross_products(left, right) + sum_cross_products(right, left))
            + pooled**2 * (trials[left] * trials[right]).sum(axis=0)[trial_columns]
        )

    n1, n2 = out_of[:, tested]
    squares1, squares2, covariance = (
        sum_residual_products(*pair) for pair in ((0, 0), (1, 1), (0, 1))
    )
    # Use the larger of the unpooled and pooled variances, since a small side can have zero variance
    # by chance.
    variance = np.maximum(
        squares1 / n1**2 + squares2 / n2**2 - 2 * covariance / (n1 * n2),
        (squares1 + squares2) / (n1 * n2),
    )
    error = np.sqrt(np.maximum(variance, 1e-6 * pooled**2))
    return _Rates(tested, events[:, tested], out_of[:, tested], error)


def _sum_counts(
    successes: sparse.csr_array,
    trials: sparse.csr_array,
    columns: IntArray,
    trial_columns: IntArray,
) -> dict[str, IntArray]:
    """Return one side's count columns: its successes and trials, and the users with any of each."""
    return {
        "events": successes.sum(axis=0)[columns],
        "out_of": trials.sum(axis=0)[trial_columns],
        "users": successes.count_nonzero(axis=0)[columns],
        "out_of_users": trials.count_nonzero(axis=0)[trial_columns],
    }


def _build_table(
    names: dict[str, Any], rates: _Rates, totals: list[dict[str, IntArray]], z: FloatArray
) -> pd.DataFrame:
    q = adjust_benjamini_yekutieli(2 * scipy.special.ndtr(-z))
    first, second = rates.events / rates.out_of
    columns = names | {"first": first, "second": second, "difference": first - second}
    for side, side_totals in zip(("first", "second"), totals, strict=True):
        for name, values in side_totals.items():
            columns[f"{side}_{name}"] = values.astype(np.int64)
    table = pd.DataFrame(columns | {"q": q, "differs": q <= FALSE_DISCOVERY_RATE})
    return table.iloc[np.argsort(-z, kind="stable")].reset_index(drop=True)


def _describe_test_counts(n_significant: int, n_tested: int, noun: str, qualifier: str) -> str:
    if not n_tested:
        return f"No {noun} has enough events on both sides to test."
    return (
        f"{f'{n_significant:,}' if n_significant else 'None'} of the "
        f"{format_count(n_tested, noun)} with enough events to test "
        f"{'differ' if n_significant > 1 else 'differs'} {qualifier}."
    )


def _format_user_shares(row: Any) -> str:
    first = row.first_users / row.first_out_of_users
    second = row.second_users / row.second_out_of_users
    return f"{format_percent(first)} and {format_percent(second)}"
