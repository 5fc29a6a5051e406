"""Detection of measures that changed beyond the log's normal variation. See docs/changes.md."""

from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from lshp_core.events.user_weights import compute_event_bound, select_retained_events
from lshp_core.paths.comparison_periods import ComparisonPeriods
from lshp_core.paths.period_counts import (
    ACTIVE,
    GOAL,
    KEY_MEASURES,
    LINK,
    NEW,
    NO_BASE,
    REACH,
    SESSIONS,
    STEP,
    MeasureInputs,
    PeriodCounts,
    bound_period_counts,
    count_measures,
)
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.stats.multiple_testing import adjust_bonferroni

_MAX_AFTER_PERIODS = 4
_MAX_BEFORE_PERIODS = 4
_DRIFT_PERIODS = 12
_MIN_COUNT = 10  # minimum users or sessions per period, on the larger side of a comparison
# Prior on drift: the number of pseudo-observations, and their log ratio beyond sampling noise.
_DRIFT_PRIOR_COUNT = 3
_DRIFT_PRIOR_SD = 0.05
_WINSOR_FACTOR = 4  # cap on a squared log ratio, as a multiple of the typical variance
# Per measure type: family-wise significance level, minimum reported ratio, and ranking weight.
_MEASURE_SETTINGS = pd.DataFrame(
    [
        (0.06, 1.1, 2),
        (0.003, 1.2, 0.7),
        (0.04, 1.1, 1.5),
        (0.04, 1.1, 4),
        (0.005, 1.1, 1),
        (0.005, 1.25, 1),
        (0.002, 1.25, 0.5),
    ],
    [ACTIVE, NEW, SESSIONS, GOAL, STEP, REACH, LINK],
    ["alpha", "min_ratio", "severity_weight"],
)
# To exclude gradual trends, the t statistic is capped at this multiple of the t statistic against
# the immediately preceding period.
_STEP_TOLERANCE = 1.4
_MAX_EXPLAINED = 30
_MIN_SEGMENT_SHARE = 0.7


class MeasureSeries(NamedTuple):
    """Counts and denominators of shape (n_compared, n_measures). A plain count has base 1."""

    counts: FloatArray
    bases: FloatArray
    is_share: BoolArray

    def compute_mean(self, periods: slice) -> FloatArray:
        return self.counts[periods].sum(axis=0) / np.maximum(self.bases[periods].sum(axis=0), 1)


class Changes(NamedTuple):
    detected: pd.DataFrame  # most severe first; docs/changes.md lists the columns
    history: pd.DataFrame  # detected and key measures: column, measure, action, from, value
    n_tested: int
    down_weighted: int  # users who count only in part, or not at all, in the tests


def find_changes(inputs: Partitioned[MeasureInputs], periods: ComparisonPeriods) -> Changes:
    bound = compute_event_bound(inputs, attrgetter("log.events_per_user"))
    events_per_action = inputs.map_reduce(partial(_count_retained_actions, bound=bound))
    count_partition = partial(count_measures, events_per_action=events_per_action)
    exact_counts = inputs.map(partial(count_partition, edges=periods.edges))
    period_counts, down_weighted = bound_period_counts(exact_counts, bound)
    n_periods = len(periods.compared)
    series = _build_series(period_counts, periods)
    exact_series = _build_series(exact_counts, periods) if down_weighted else series
    measures = exact_counts.sample.measures
    settings = _MEASURE_SETTINGS.loc[measures["measure"]].reset_index(drop=True)
    spans = (
        [periods.n_after]
        if periods.n_after
        else list(range(1, max(min(_MAX_AFTER_PERIODS, n_periods - _MAX_AFTER_PERIODS), 1) + 1))
    )
    p_values = np.array(
        [_compute_p_values(series, k, settings["min_ratio"].to_numpy()) for k in spans]
    )
    is_tested = np.isfinite(p_values).any(axis=0)
    family_sizes = pd.Series(is_tested).groupby(measures["measure"]).transform("sum").to_numpy()
    # A change in the last period is the primary hypothesis, so it gets the largest share of alpha.
    alpha_shares = np.array(
        [1.0] if len(spans) == 1 else [0.6, *[0.4 / (len(spans) - 1)] * (len(spans) - 1)]
    )
    adjusted_p_values = adjust_bonferroni(p_values, family_sizes, alpha_shares[:, None])
    n_after = np.array(spans)[adjusted_p_values.argmin(axis=0)]
    is_detected = adjusted_p_values.min(axis=0) <= settings["alpha"].to_numpy()
    is_detected &= _is_informative(measures, inputs.sample.goal, n_periods - n_after)
    for column in np.flatnonzero(
        (measures["measure"] == GOAL) & ~is_detected & (periods.n_after is None)
    ):
        n_after[column], is_detected[column] = _detect_goal_outage(series, int(column))

    detected = measures[is_detected].drop(columns="base").assign(periods=n_after[is_detected])
    side_pairs = [
        (
            slice(max(n_periods - k - _MAX_BEFORE_PERIODS, 0), n_periods - k),
            slice(n_periods - k, n_periods),
        )
        for k in detected["periods"]
    ]
    is_sessions = (measures["measure"] == SESSIONS).to_numpy()
    means = {
        # Exact session counts could show a down-weighted user's change instead of the detected one.
        k: [
            np.where(is_sessions, series.compute_mean(side), exact_series.compute_mean(side))
            for side in side_pair
        ]
        for k, side_pair in dict(zip(detected["periods"], side_pairs, strict=True)).items()
    }
    for side_index, name in enumerate(("before", "after")):
        detected[name] = np.array(
            [means[k][side_index][column] for column, k in detected["periods"].items()], float
        )
        for suffix, values in (("users", exact_series.counts), ("out_of", exact_series.bases)):
            detected[f"{name}_{suffix}"] = np.array(
                [
                    values[side_pair[side_index], column].sum()
                    for column, side_pair in zip(detected.index, side_pairs, strict=True)
                ],
                np.int64,
            )
    detected = _sort_by_severity(detected, settings["severity_weight"], series.counts[-1, 0])
    explained = detected.head(_MAX_EXPLAINED)
    detected["began"] = pd.Series(periods.compared_dates[-explained["periods"]], explained.index)
    if len(detected) and periods.days > 1:
        daily_counts = inputs.map(partial(count_partition, edges=periods.midnights))
        detected["began"] = _estimate_onset_dates(
            bound_period_counts(daily_counts, bound)[0], periods, explained
        )
    detected[["segment", "segment_share"]] = _find_responsible_segments(
        period_counts, periods, series, explained
    )
    history_columns = measures.index[measures["measure"].isin(KEY_MEASURES)].union(explained.index)
    return Changes(
        detected.reset_index(names="column"),
        _build_history_table(periods, measures, exact_series, history_columns),
        int(is_tested.sum()),
        down_weighted,
    )


def _count_retained_actions(inputs: MeasureInputs, bound: float) -> IntArray:
    return select_retained_events(inputs.log, bound).events_per_action


def _build_series(
    period_counts: Partitioned[PeriodCounts], periods: ComparisonPeriods, group: str | None = None
) -> MeasureSeries:
    sum_partition = partial(
        PeriodCounts.sum_by_period, n_periods=len(periods.edges) - 1, group=group
    )
    counts = period_counts.map_reduce(sum_partition)[periods.compared]
    base = period_counts.sample.measures["base"].to_numpy()
    return MeasureSeries(counts, np.where(base != NO_BASE, counts[:, base], 1), base != NO_BASE)


def _compute_p_values(series: MeasureSeries, n_after: int, min_ratio: FloatArray) -> FloatArray:
    """Return each measure's p-value for a change in the last `n_after` periods.

    It is the larger of two p-values, under sampling noise alone and with the log's estimated
    period-to-period drift. It is 1 if the change is below `min_ratio`, and NaN if the counts are
    too small to test.
    """
    counts, bases, is_share = series
    split = len(counts) - n_after
    after = slice(split, None)
    before = slice(max(split - _MAX_BEFORE_PERIODS, 0), split)
    last = slice(split - 1, split)

    def compare_periods(earlier: slice, later: slice) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the log ratio, its sampling variance, and the z-score under sampling alone."""
        (earlier_count, later_count), (earlier_base, later_base) = (
            [values[side].sum(axis=0) for side in (earlier, later)] for values in (counts, bases)
        )
        earlier_base = np.maximum(earlier_base, 0.5)
        later_base = np.maximum(later_base, 0.5)
        pooled = (earlier_count + later_count + 0.5) / (earlier_base + later_base + 1)
        variance = (1 - pooled * is_share) * (1 / earlier_base + 1 / later_base) / pooled
        z = np.maximum(
            np.abs(later_count / later_base - earlier_count / earlier_base)
            - 0.25 * (1 / earlier_base + 1 / later_base),
            0,
        ) / (pooled * np.sqrt(variance))
        return (
            np.log(
                (later_count / later_base + 0.02 * pooled)
                / (earlier_count / earlier_base + 0.02 * pooled)
            ),
            variance,
            z,
        )

    log_ratio, variance, z = compare_periods(before, after)
    step_log_ratio, step_variance, _ = compare_periods(last, after)
    past_comparisons = [
        compare_periods(slice(k - 1, k), slice(k, k + 1))[:2]
        for k in range(max(split - _DRIFT_PERIODS, 1), split)
    ]
    past_log_ratios, sampling_variances = (
        np.array(past_comparisons).reshape(-1, 2, len(log_ratio)).transpose(1, 0, 2)
    )
    # Winsorize, so that one outlier such as a holiday does not mask all later changes.
    robust_variance = (
        np.median(past_log_ratios**2, axis=0) / scipy.stats.chi2.median(1)
        if len(past_log_ratios)
        else 0
    )
    excess_variance = (
        np.minimum(
            past_log_ratios**2, _WINSOR_FACTOR * np.maximum(robust_variance, sampling_variances)
        )
        - sampling_variances
    ).sum(axis=0)
    drift = (np.maximum(excess_variance, 0) + _DRIFT_PRIOR_COUNT * _DRIFT_PRIOR_SD**2) / (
        len(past_log_ratios) + _DRIFT_PRIOR_COUNT
    )
    t = np.minimum(
        np.abs(log_ratio) / np.sqrt(drift + variance),
        _STEP_TOLERANCE * step_log_ratio * np.sign(log_ratio) / np.sqrt(drift + step_variance),
    )
    # Only the drift is estimated, so its share of the variance sets the degrees of freedom.
    degrees_of_freedom = (len(past_log_ratios) + _DRIFT_PRIOR_COUNT) * np.minimum(
        (1 + variance / drift) ** 2, 3
    )
    p_values = 2 * np.maximum(scipy.special.ndtr(-z), scipy.stats.t.sf(t, degrees_of_freedom))
    # The change must persist in the last period.
    persists = compare_periods(before, slice(-1, None))[0] * np.sign(log_ratio) >= np.log(min_ratio)
    max_mean_count = np.maximum(counts[before].mean(axis=0), counts[after].mean(axis=0))
    has_bases = (
        np.minimum(bases[before].sum(axis=0), bases[after].sum(axis=0)) >= _MIN_COUNT * is_share
    )
    return np.where(
        (max_mean_count >= _MIN_COUNT) & has_bases,
        np.where(persists & (np.abs(log_ratio) >= np.log(min_ratio)), p_values, 1),
        np.nan,
    )


def _is_informative(measures: pd.DataFrame, goal: str | None, n_before: IntArray) -> BoolArray:
    """Return a mask that excludes redundant and biased measures.

    The goal's reach duplicates the goal rate. In a log's first periods, existing users are counted
    as new.
    """
    is_goal = (measures["measure"] == REACH) & (measures["action"] == goal)
    return ~(
        is_goal | ((measures["measure"] == NEW) & (n_before <= _MAX_BEFORE_PERIODS))
    ).to_numpy()


def _detect_goal_outage(series: MeasureSeries, column: int) -> tuple[int, bool]:
    """Return the number of trailing periods with no goal, and whether that is significant.

    Unlike `_compute_p_values`, this has no limit on how long ago the change occurred.
    """
    counts = series.counts[:, column]
    bases = series.bases[:, column]
    if not counts.any() or counts[-1]:
        return 1, False
    split = int(np.flatnonzero(counts)[-1]) + 1
    before = slice(max(split - _MAX_BEFORE_PERIODS, 0), split)
    expected = counts[before].sum() / bases[before].sum() * bases[split:].sum()
    return len(counts) - split, bool(
        counts[before].all() and min(expected, counts[before].sum()) >= _MIN_COUNT
    )


def _sort_by_severity(detected: pd.DataFrame, weights: pd.Series, n_active: float) -> pd.DataFrame:
    """Rank key measures by relative change, and others by the share of active users affected."""
    change = detected["after"] - detected["before"]
    is_key = detected["measure"].isin(KEY_MEASURES)
    affected_share = (
        change.abs() * detected["after_out_of"] / detected["periods"] / max(n_active, 1)
    )
    size = (change.abs() / detected[["before", "after"]].max(axis=1)).where(
        is_key, affected_share.clip(upper=1)
    )
    detected = detected.assign(
        gravity=size * weights[detected.index] * np.where(change < 0, 1, 0.7)
    )
    # A changed link is redundant if its target action has also changed.
    changed_actions = detected["action"][detected["measure"].isin((REACH, GOAL))]
    detected = detected[~((detected["measure"] == LINK) & detected["action"].isin(changed_actions))]
    return detected.sort_values("gravity", ascending=False, kind="stable")


def _estimate_onset_dates(
    daily: Partitioned[PeriodCounts], periods: ComparisonPeriods, detected: pd.DataFrame
) -> pd.Series:
    """Estimate each change point by maximum likelihood against the same weekdays' baseline."""
    onset_dates = pd.Series(index=detected.index, dtype="str")
    measures = daily.sample.measures
    counts = daily.map_reduce(
        partial(PeriodCounts.sum_by_period, n_periods=len(periods.midnights) - 1)
    )
    for column, row in detected.iterrows():
        base = measures["base"][column]
        start = periods.compared[-row["periods"]] * periods.days
        daily_counts = counts[:, column]
        bases: FloatArray = np.ones(len(daily_counts)) if base == NO_BASE else counts[:, base]
        first = max(start - periods.days, min(start, 7))
        baseline_days = np.arange(max(first - 7 * _MAX_BEFORE_PERIODS, 0), first)
        if base == NO_BASE:
            bases = (np.bincount(baseline_days % 7, daily_counts[baseline_days], 7) + 1.0)[
                np.arange(len(daily_counts)) % 7
            ]
        expected = (
            bases * (daily_counts[baseline_days].sum() + 0.5) / (bases[baseline_days].sum() + 1)
        )
        observed_tail, expected_tail = (
            np.cumsum(values[first:][::-1])[::-1] for values in (daily_counts, expected)
        )
        evidence = scipy.special.kl_div(observed_tail, np.maximum(expected_tail, 1e-9)) * (
            (observed_tail > expected_tail) == (row["after"] > row["before"])
        )
        onset_dates[column] = periods.dates[first + evidence.argmax()]
    return onset_dates


def _find_responsible_segments(
    period_counts: Partitioned[PeriodCounts],
    periods: ComparisonPeriods,
    series: MeasureSeries,
    detected: pd.DataFrame,
) -> pd.DataFrame:
    """Find the group that accounts for most of each change, if far above its baseline share."""
    best = pd.DataFrame(
        {"segment": pd.Series(index=detected.index, dtype="str"), "segment_share": np.nan}
    )
    best_excess = pd.Series(0.0, detected.index)
    n_periods = len(series.counts)
    for name in period_counts.sample.groups if len(detected) else ():
        group_series = _build_series(period_counts, periods, name)
        for column, k in detected["periods"].items():
            before, after = (
                slice(max(n_periods - k - _MAX_BEFORE_PERIODS, 0), n_periods - k),
                slice(n_periods - k, n_periods),
            )
            (expected, observed), (total_expected, total_observed) = (
                (
                    source.counts[before, column].sum()
                    / np.maximum(source.bases[before, column].sum(), 1)
                    * source.bases[after, column].sum(),
                    source.counts[after, column].sum(),
                )
                for source in (group_series, series)
            )
            change_share = (observed - expected) / (total_observed - total_expected)
            baseline_share = group_series.counts[before, column].sum() / np.maximum(
                series.counts[before, column].sum(), 1
            )
            standard_error = np.sqrt(
                baseline_share * (1 - baseline_share) * (total_observed + total_expected) + 1
            ) / abs(total_observed - total_expected)
            if (
                total_expected >= _MIN_COUNT
                and change_share >= _MIN_SEGMENT_SHARE
                and change_share - baseline_share
                > max(best_excess[column], 0.2, 3.5 * standard_error)
            ):
                best.loc[column] = (name, min(change_share, 1.0))
                best_excess[column] = change_share - baseline_share
    return best


def _build_history_table(
    periods: ComparisonPeriods, measures: pd.DataFrame, series: MeasureSeries, columns: pd.Index
) -> pd.DataFrame:
    values = np.divide(
        series.counts,
        series.bases,
        out=np.full(series.counts.shape, np.nan),
        where=series.bases > 0,
    )
    table = (
        pd.DataFrame(
            values[:, columns], periods.compared_dates.rename("from"), columns.rename("column")
        )
        .unstack()
        .rename("value")
        .reset_index()
    )
    return table.join(measures[["measure", "action"]], on="column")
