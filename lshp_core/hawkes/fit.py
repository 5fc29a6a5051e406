"""A fitted Hawkes model, with the evidence for its links."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.design_matrix import DesignMatrix, RowLayout, build_log_design_matrix
from lshp_core.hawkes.engine import Solution
from lshp_core.hawkes.link_tests import Evidence, compute_evidence
from lshp_core.hawkes.parameters import Parameters
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.hawkes.tuning import Tuning
from lshp_core.prediction.forecasts import compute_max_horizon
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.runtime.partitioned import Partitioned


@dataclass(frozen=True, eq=False)
class Fit:
    settings: FitSettings
    hyper: Hyperparameters
    tuning_note: str
    actions: pd.Index
    events_per_action: IntArray
    weights: Parameters
    attributed: Parameters  # attributed events, which sum to the log's event count
    objective: float
    gaps: FloatArray
    converged: bool
    longest_days: float  # the maximum forecast horizon that the log supports
    events: EventLog  # the fitted log, or a sample of it, without user ids
    intervals: FloatArray | None = None  # shape (2, n_links): the lower and upper bounds of A
    full_evidence: Evidence | None = None  # the full log's evidence, if `events` is a sample

    @classmethod
    def from_solution(
        cls,
        log: EventLog,
        settings: FitSettings,
        tuning: Tuning,
        solution: Solution,
        events: IntArray | None = None,
    ) -> Self:
        """Build a fit. If `log` is a sample, `events` holds the full log's count per action."""
        events = log.events_per_action if events is None else events
        # Base gets the remainder, including the first events, which the likelihood skips.
        _, links, habit = solution.attributed
        base = np.maximum(events - links.sum(axis=0) - habit, 0)
        return cls(
            settings,
            tuning.hyper,
            tuning.note,
            log.actions,
            events,
            solution.weights,
            Parameters(base, links, habit),
            solution.objective,
            solution.gaps,
            solution.converged,
            compute_max_horizon(log),
            log.to_anonymous(),
        )

    @cached_property
    def evidence(self) -> Evidence:
        """The link and habit tests, computed lazily because prediction does not need them."""
        logs = Partitioned(self.events)
        return self.full_evidence or compute_evidence(logs, self.settings, self.hyper, self.weights)

    @property
    def is_sampled(self) -> bool:
        """Whether `events` holds only a subset of the fitted users."""
        return bool(len(self.events) < self.events_per_action.sum())

    @property
    def has_full_evidence(self) -> bool:
        return self.full_evidence is not None or not self.is_sampled

    @property
    def resolved_settings(self) -> FitSettings:
        """`settings`, with each "auto" replaced by its tuned value."""
        return replace(self.settings, **self.hyper._asdict())

    @property
    def gap(self) -> float:
        return float(self.gaps[-1])

    @property
    def warning(self) -> str | None:
        """The non-convergence warning to display with this fit, or None."""
        if self.converged:
            return None
        hint = "the coordinate solver" if self.settings.solver == "admm" else "more iterations"
        return (
            f"The fit did not converge: after {len(self.gaps) - 1:,} iterations it may still be "
            f"{self.gap:.3g} nats from the optimum, so its numbers are approximate. Try {hint}."
        )

    def build_design_matrix(
        self, log: EventLog, event_mask: BoolArray | None = None
    ) -> tuple[DesignMatrix, RowLayout]:
        """Build the design matrix of `log` at this fit's β, for `event_mask` or all events."""
        return build_log_design_matrix(log, self.settings, self.hyper, event_mask)

    def align_weights(self, log: EventLog) -> Parameters:
        """Return the weights reindexed to `log.actions`, with zeros for unseen actions."""
        if log.actions.equals(self.actions):
            return self.weights
        fit_codes = self.actions.get_indexer(log.actions)
        shared = np.flatnonzero(fit_codes >= 0)
        selection = sparse.csr_array(
            (np.ones(len(shared)), (shared, fit_codes[shared])),
            shape=(len(fit_codes), len(self.actions)),
        )
        base, links, habit = self.weights
        return Parameters(
            selection @ base, sparse.csc_array(selection @ links @ selection.T), selection @ habit
        )
