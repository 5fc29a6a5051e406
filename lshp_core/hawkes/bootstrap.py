"""Bootstrap confidence intervals for the link weights, from refits on resampled users."""

from dataclasses import replace

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.engine import Likelihood, Solution
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.parameters import compute_link_keys
from lshp_core.hawkes.tuning import with_loose_tolerance
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress
from lshp_core.text.rich_text import format_count

MIN_USERS = 10
MAX_RESAMPLES = 200
MIN_RESAMPLES = 60
# Larger logs get fewer resamples, so that about this many events are fitted in total.
_EVENT_BUDGET = 25_000_000


def check_resamplable(log: EventLog) -> None:
    if len(log.users) < MIN_USERS:
        raise InputError(
            f"Intervals take at least {MIN_USERS} users, and this log "
            f"has {format_count(len(log.users), 'user')}."
        )


def with_intervals(log: EventLog, fit: Fit, progress: Progress = ignore_progress) -> Fit:
    """Return `fit` with the 2.5th and 97.5th percentiles of each link weight, at its β and η."""
    if fit.intervals is not None:
        return fit
    check_resamplable(log)
    if not np.array_equal(log.events_per_action, fit.events_per_action):
        raise InputError(
            f"Intervals need the full log that was fitted ({fit.events_per_action.sum():,} "
            f"events), but log is a different one or a sample ({len(log):,} events)."
        )
    n_users = len(log.users)
    rng = np.random.default_rng(fit.settings.seed)
    keys = compute_link_keys(fit.weights.links)
    n_resamples = int(np.clip(_EVENT_BUDGET // len(log), MIN_RESAMPLES, MAX_RESAMPLES))
    warm_start = Solution(fit.weights, fit.attributed, fit.objective, fit.gaps, fit.converged)
    # Use the (n + 1)-based quantile, since the default one is too narrow for so few draws.
    rank, fraction = divmod((n_resamples + 1) * 0.025 - 1, 1)
    # Store only the few lowest draws of each link, and its few highest draws negated.
    extremes = np.full((int(rank) + 2, 2, len(keys)), np.inf, np.float32)
    for index in range(n_resamples if len(keys) else 0):
        users = np.sort(rng.integers(n_users, size=n_users))
        draw = np.zeros(len(keys), np.float32)
        resample = Likelihood(log.select_users(users), with_loose_tolerance(fit.settings))
        if resample.is_informative:
            resample_progress = scale_progress(
                progress,
                index / n_resamples,
                (index + 1) / n_resamples,
                "Refitting on resampled users",
            )
            links = resample.maximise_weights(
                fit.hyper, warm_start, resample_progress
            ).weights.links
            resample_keys = compute_link_keys(links)
            indices = np.minimum(np.searchsorted(keys, resample_keys), len(keys) - 1)
            draw[indices[keys[indices] == resample_keys]] = links.data[
                keys[indices] == resample_keys
            ]
        candidate = np.array([draw, -draw])
        for extreme in extremes:
            extreme[:], candidate = np.minimum(extreme, candidate), np.maximum(extreme, candidate)
    low, high = np.abs(extremes[-2] + fraction * (extremes[-1] - extremes[-2]).astype(float))
    weights = fit.weights.links.data
    return replace(fit, intervals=np.array([np.minimum(low, weights), np.maximum(high, weights)]))
