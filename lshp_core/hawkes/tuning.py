"""Selection of β_m, β_s and η by the likelihood of held-out users."""

from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.events.user_sampling import sample_users_by_content
from lshp_core.events.user_weights import select_retained_events
from lshp_core.hawkes.design_matrix import MAX_ENTRIES, compute_entry_offsets
from lshp_core.hawkes.engine import Likelihood, Solution
from lshp_core.hawkes.settings import PAPER, FitSettings, Hyperparameters
from lshp_core.numerics.coordinate_search import Axis, SearchPoint, run_coordinate_search
from lshp_core.runtime.progress import Progress, scale_progress
from lshp_core.text.durations import MINUTE, SECOND, compute_decay_rate

HELD_OUT_SHARE = 0.2
MIN_USERS = 10
MIN_HELD_OUT_EVENTS = 50
MAX_TUNING_EVENTS = 500_000
DEFAULT_PSEUDO_COUNT = 5.0  # η·β_m, as in `to_hyperparameters`

# The duality gap greatly overstates the error, so a loose tolerance is enough to rank candidates.
_TOLERANCE = 1e-2
_MIN_IMPROVEMENT_NATS = 0.5
_EXPECTED_TRIALS = 40
_MAX_TRIAL_ENTRIES = 40_000_000


class Tuning(NamedTuple):
    hyper: Hyperparameters
    note: str  # a description of the selection, for display


def tune_hyperparameters(log: EventLog, settings: FitSettings, progress: Progress) -> Tuning:
    """Select the hyperparameters that are "auto" in `settings`."""
    automatic = settings.automatic
    defaults = PAPER._replace(
        **{name: getattr(settings, name) for name in PAPER._fields if name not in automatic}
    )
    if not automatic:
        return Tuning(defaults, "Set by hand.")
    fallback = Tuning(defaults, "The log is too small to hold users out, so the paper's β is used.")
    if len(log.users) < MIN_USERS:
        return fallback

    n_events = len(log)
    log = select_retained_events(log)
    users = sample_users_by_content(log, MAX_TUNING_EVENTS, settings.seed, min_users=MIN_USERS)
    n_held_out = round(HELD_OUT_SHARE * len(users))
    trial_settings = with_loose_tolerance(settings)
    # Keep the hash order: at the loose tolerance, a solution depends on the order of the users.
    sample = log.select_users(users[n_held_out:])
    training = Likelihood(sample, trial_settings)
    held_out = Likelihood(log.select_users(users[:n_held_out]), trial_settings)
    if not (training.is_informative and held_out.is_informative):
        return fallback
    if held_out.n_scored < MIN_HELD_OUT_EVENTS:
        return fallback

    warm_start: Solution | None = None
    trials = count()

    def score_candidate(candidate: SearchPoint) -> float:
        nonlocal warm_start
        fraction = min(next(trials) / _EXPECTED_TRIALS, 1.0)
        hyper = to_hyperparameters(defaults, candidate)
        warm_start = training.maximise_weights(
            hyper, warm_start, scale_progress(progress, fraction, fraction, "Choosing β and η")
        )
        return held_out.evaluate_weights(hyper, warm_start.weights)

    axes = build_search_axes(sample, settings, n_events)
    best = run_coordinate_search(score_candidate, axes, min_improvement=_MIN_IMPROVEMENT_NATS)
    note = f"Chosen to best predict {n_held_out:,} held-out users"
    if len(users) < len(log.users):
        note += f", within a random sample of {len(users):,} of the {len(log.users):,}"
    return Tuning(to_hyperparameters(defaults, best), note + ".")


def with_loose_tolerance(settings: FitSettings) -> FitSettings:
    """Return `settings` for a fast approximate fit."""
    return replace(settings, solver="coordinate", tolerance=_TOLERANCE, max_iterations=None)


def build_search_axes(log: EventLog, settings: FitSettings, n_events: int) -> dict[str, Axis]:
    """Return search ranges that start at the median gaps of `log`, within what it can identify.

    `n_events` is the size of the final fit's log, of which `log` is a subset.
    """
    span = max(log.end - log.start, MINUTE)
    within_gaps = log.gaps[(log.gaps > 0) & ~log.opens_session]
    between_gaps = log.gaps[(log.gaps > 0) & log.opens_session]
    max_gap = max(log.session_gap, int(within_gaps.max(initial=0))) if settings.sessions else span
    # A half-life below the shortest gaps would only disable the term.
    min_gap = float(np.quantile(within_gaps, 0.01)) if len(within_gaps) else SECOND
    min_beta = compute_decay_rate(10.0 * max_gap)
    max_beta = compute_decay_rate(min_gap / 2)
    # A smaller β_m gives denser rows, which must fit in memory in both a trial and the final fit.
    likelihood = Likelihood(log, settings)
    max_entries = min(_MAX_TRIAL_ENTRIES, MAX_ENTRIES * len(log) / n_events / 2)
    while (
        2 * min_beta < max_beta
        and compute_entry_offsets(likelihood.event_arrays, likelihood.layout, min_beta)[-1]
        > max_entries
    ):
        min_beta *= 2
    axes = {
        "eta": Axis(DEFAULT_PSEUDO_COUNT, 0.01, 1e4),
        "beta_m": Axis(
            compute_decay_rate(float(np.median(within_gaps))) if len(within_gaps) else PAPER.beta_m,
            min_beta,
            max_beta,
        ),
        "beta_s": Axis(
            compute_decay_rate(float(np.median(between_gaps)))
            if len(between_gaps)
            else PAPER.beta_s,
            compute_decay_rate(10.0 * span),
            compute_decay_rate(min(MINUTE, log.session_gap)),
        ),
    }
    return {name: axis for name, axis in axes.items() if name in settings.automatic}


def to_hyperparameters(defaults: Hyperparameters, position: SearchPoint) -> Hyperparameters:
    """Convert a search `position` to hyperparameters, rounded to the three digits displayed.

    The η axis is η·β_m: a pseudo-count of source events without follow-ons. Unlike η, its optimum
    hardly depends on β_m.
    """
    hyper = defaults._replace(**position)
    if "eta" in position:
        hyper = hyper._replace(eta=hyper.eta / hyper.beta_m)
    return hyper._replace(**{name: float(f"{getattr(hyper, name):.3g}") for name in position})
