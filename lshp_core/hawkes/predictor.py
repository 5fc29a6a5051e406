"""Prediction of the next action and its time under a Hawkes model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.hawkes import decay_state
from lshp_core.hawkes.decay_state import (
    DecayState,
    advance_time,
    close_session,
    get_habit_count,
    record_event,
    start_user,
)
from lshp_core.hawkes.parameters import Parameters
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.numerics.csr import (
    CsrMatrix,
    gather_entries,
    multiply_csr,
    sum_rows,
    to_csr_matrix,
    trim_csr,
)
from lshp_core.prediction.history_scores import allocate_history_csr
from lshp_core.prediction.protocol import Mixture, MixturePredictor
from lshp_core.prediction.queries import Cases, Queries, QueryArrays
from lshp_core.prediction.survival import compute_mean_wait, compute_simpson_nodes
from lshp_core.runtime.jit import FloatArray, kernel
from lshp_core.text.durations import MODEL_UNIT


class Traces(NamedTuple):
    """The decayed counts at each query's `now`, each of shape (n_queries, n_actions)."""

    recent: CsrMatrix  # in the open session, at β_m
    earlier: CsrMatrix  # in closed sessions, at β_s
    pending: CsrMatrix  # in the open session, at β_s; it becomes habit when the session closes


def compute_traces(
    queries: Queries, beta_m: float, beta_s: float | None, sessions: bool = True
) -> Traces:
    """Compute the traces of `queries`. `beta_s` is None for a model without habit."""
    out = Traces(*(allocate_history_csr(queries) for _ in range(3)))
    state = decay_state.create_decay_state(len(queries.log.actions), beta_m, beta_s or 0.0)
    _fill_traces(queries.arrays, state, sessions, out)
    return Traces(*map(trim_csr, out))


class HawkesPredictor(MixturePredictor):
    reasons = ("this session so far", "done before", "done before", "popular")

    def __init__(self, settings: FitSettings, hyper: Hyperparameters, weights: Parameters) -> None:
        self.settings = settings
        self.hyper = hyper
        self.background = weights.base
        self.habit = weights.habit
        by_source = sparse.csr_array(weights.links)
        self.links = to_csr_matrix(by_source)
        self.out_weight = by_source.sum(axis=1)
        beta_s = f", β_s {hyper.beta_s:g}" if settings.habit else ""
        self.summary = f"β_m {hyper.beta_m:g}{beta_s}, η {hyper.eta:g}"

    def compute_mixture(self, queries: Queries) -> Mixture:
        """Return each action's rate if the time is known, else its probability of being next."""
        traces = self.get_traces(queries)
        n = len(queries.log.actions)
        if queries.time_known:
            factors = np.tile([1.0, 1.0, 1.0, 0.0], (len(queries), 1))
        else:
            factors = self._compute_time_at_risk(
                self._compute_total_rates(traces, n), self._get_remaining_session_time(queries)
            )
        return Mixture(self.compute_rate_terms(traces, n), np.roll(factors, -1, axis=1))

    def compute_log_survival(self, queries: Queries, delays: FloatArray) -> FloatArray:
        totals = self._compute_total_rates(self.get_traces(queries), len(queries.log.actions))
        return self._evaluate_log_survival(
            totals, self._get_remaining_session_time(queries), delays / MODEL_UNIT
        )

    def predict_true_action_wait(self, cases: Cases) -> FloatArray:
        """Return the mean wait under the true action's rate alone (the paper's Eq. 8)."""
        queries = cases.queries
        waits = []
        delays, weights = compute_simpson_nodes(queries.log.session_gap)
        for block in map(cases.get_block, queries.split_blocks()):
            n = len(queries.log.actions)
            terms = self.compute_rate_terms(self.get_traces(block.queries), n)
            action_terms = [
                gather_entries(term, block.query_of_case, block.actions) for term in terms
            ]
            base = np.maximum(
                _pad_weights(self.background, n)[block.actions], self.background.min()
            )
            remaining_time = self._get_remaining_session_time(block.queries[block.query_of_case])
            survival = self._evaluate_log_survival(
                np.column_stack([base, *action_terms]), remaining_time, delays / MODEL_UNIT
            )
            waits.append(compute_mean_wait(survival, weights))
        return np.concatenate(waits)

    def get_traces(self, queries: Queries) -> Traces:
        beta_s = self.hyper.beta_s if self.settings.habit else None
        return compute_traces(queries, self.hyper.beta_m, beta_s, self.settings.sessions)

    def compute_rate_terms(self, traces: Traces, n_actions: int) -> list[CsrMatrix]:
        """Return the same-session, habit and pending habit rates, per query and action."""
        weights = _pad_weights(self.habit, n_actions)
        return [
            multiply_csr(traces.recent, self.links, n_actions),
            traces.earlier.scale_columns(weights),
            traces.pending.scale_columns(weights),
        ]

    def _compute_total_rates(self, traces: Traces, n_actions: int) -> FloatArray:
        """Return shape (n_queries, 4): the base rate, then each sum of `compute_rate_terms`."""
        weights = (
            _pad_weights(weight, n_actions) for weight in (self.out_weight, self.habit, self.habit)
        )
        sums = [
            sum_rows(trace.scale_columns(weight))
            for trace, weight in zip(traces, weights, strict=True)
        ]
        return np.column_stack([np.full(len(sums[0]), self.background.sum()), *sums])

    def _get_remaining_session_time(self, queries: Queries) -> FloatArray:
        """Return the time until each session closes: (n_queries, 1), or (1, 1) if all equal."""
        if not self.settings.sessions:
            return np.full((1, 1), 40 / self.hyper.beta_m)
        idle_time = np.maximum(queries.now - queries.last_time, 0)
        remaining = np.maximum(queries.log.session_gap - idle_time, 0) / MODEL_UNIT
        return (remaining[:1] if (remaining == remaining[:1]).all() else remaining)[:, None]

    def _evaluate_log_survival(
        self, totals: FloatArray, close_time: FloatArray, t: FloatArray
    ) -> FloatArray:
        beta_m, beta_s, _ = self.hyper
        base, session, earlier, pending = totals.T[:, :, None]
        return (
            session * (np.expm1(-beta_m * np.minimum(t, close_time)) / beta_m)
            + earlier * (np.expm1(-beta_s * t) / beta_s)
            + pending
            * (
                np.exp(-beta_s * close_time)
                * np.expm1(-beta_s * np.maximum(t - close_time, 0))
                / beta_s
            )
            - base * t
        )

    def _compute_time_at_risk(self, totals: FloatArray, close_time: FloatArray) -> FloatArray:
        """Integrate each term's decay against the survival function, by Simpson's rule.

        The result has shape (n_queries, 4). Multiplied by a rate, it gives a probability.
        """
        beta_m, beta_s, _ = self.hyper
        t, weights = compute_simpson_nodes(close_time)
        session_survival = np.exp(self._evaluate_log_survival(totals, close_time, t)) * weights
        session, early_habit = (
            (session_survival * np.exp(-beta * t)).sum(axis=1) for beta in (beta_m, beta_s)
        )
        t, weights = compute_simpson_nodes(30 / float(self.background.sum()), decades=8)
        later_survival = (
            np.exp(self._evaluate_log_survival(totals, close_time, close_time + t)) * weights
        )
        late_habit = (later_survival * np.exp(-beta_s * (close_time + t))).sum(axis=1)
        return np.column_stack(
            [
                session_survival.sum(axis=1) + later_survival.sum(axis=1),
                session,
                early_habit + late_habit,
                late_habit,
            ]
        )


def _pad_weights(weights: FloatArray, n_actions: int) -> FloatArray:
    """Pad `weights` to length `n_actions`, with zeros for unseen actions."""
    return np.append(weights, np.zeros(n_actions - len(weights)))


@kernel
def _fill_traces(queries: QueryArrays, state: DecayState, sessions: bool, out: Traces) -> None:
    user_start = -1
    event = 0
    n_recent = 0
    n_earlier = 0
    n_pending = 0
    cursor = state.cursor[0]
    for query, start in enumerate(queries.start):
        if start != user_start:
            start_user(state)
            user_start = start
            event = start
        while event < queries.stop[query]:
            if sessions and queries.opens_session[event]:
                close_session(state)
            advance_time(state, queries.times[event])
            record_event(state, queries.actions[event])
            event += 1
        if sessions and queries.is_session_closed[query]:
            close_session(state)
        advance_time(state, queries.now[query])
        for index in range(cursor.n_recent):
            action = state.recent_actions[index]
            out.recent.indices[n_recent] = action
            out.recent.values[n_recent] = state.traces[action].recent
            n_recent += 1
        for index in range(cursor.n_known if state.long_rate > 0 else 0):
            action = state.known_actions[index]
            if get_habit_count(state, action) > 0:
                out.earlier.indices[n_earlier] = action
                out.earlier.values[n_earlier] = state.traces[action].earlier
                n_earlier += 1
            if state.traces[action].pending > 0:
                out.pending.indices[n_pending] = action
                out.pending.values[n_pending] = state.traces[action].pending
                n_pending += 1
        out.recent.offsets[query + 1] = n_recent
        out.earlier.offsets[query + 1] = n_earlier
        out.pending.offsets[query + 1] = n_pending
