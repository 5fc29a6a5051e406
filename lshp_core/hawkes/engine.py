"""Fitting at fixed β and η: one convex problem per target action, solved in parallel."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes import parameters
from lshp_core.hawkes.admm import solve_by_admm
from lshp_core.hawkes.compensator import Exposure, compute_exposure, compute_observed_time
from lshp_core.hawkes.convergence import StoppingRule
from lshp_core.hawkes.coordinate import solve_by_coordinates
from lshp_core.hawkes.design_matrix import (
    DesignMatrix,
    build_design_matrix,
    build_row_layout,
    split_targets,
)
from lshp_core.hawkes.event_arrays import build_event_arrays
from lshp_core.hawkes.parameters import Parameters
from lshp_core.hawkes.problem import (
    BASE,
    FIRST_LINK,
    HABIT,
    PRIOR,
    Point,
    Problem,
    build_problem,
    compute_objective,
    create_initial_point,
)
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.numerics.csr import CsrMatrix, to_csr_matrix
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress


class Solution(NamedTuple):
    weights: Parameters
    attributed: Parameters  # of the events that the likelihood scores
    objective: float
    gaps: FloatArray  # the duality gap at each iteration
    converged: bool


class Likelihood:
    """The likelihood of a log under one model, to be evaluated or maximised at any β."""

    def __init__(
        self, log: EventLog, settings: FitSettings, targets: BoolArray | None = None
    ) -> None:
        """`targets` is a mask of shape (n_actions,). If given, only those actions are scored."""
        self.settings = settings
        self.event_arrays = build_event_arrays(log, settings)
        scored = np.ones(len(log), np.bool_) if settings.likelihood == "paper" else log.has_history
        self.layout = build_row_layout(
            self.event_arrays, scored if targets is None else scored & targets[log.action_codes]
        )
        self.n_scored = int(self.layout.target_offsets[-1])
        self._cached_terms: tuple[tuple[float, float | None], DesignMatrix, Exposure] | None = None

    @property
    def is_informative(self) -> bool:
        return self.n_scored > 0 and compute_observed_time(self.event_arrays) > 0

    def get_terms(
        self, hyper: Hyperparameters, progress: Progress = ignore_progress
    ) -> tuple[DesignMatrix, Exposure]:
        """Return the design matrix and exposure at `hyper`, caching those of the latest β."""
        betas = hyper.beta_m, hyper.beta_s if self.settings.habit else None
        if self._cached_terms is None or self._cached_terms[0] != betas:
            self._cached_terms = None  # free the old matrix before building the next
            rows = build_design_matrix(self.event_arrays, self.layout, *betas, progress)
            self._cached_terms = betas, rows, compute_exposure(self.event_arrays, *betas)
        return self._cached_terms[1:]

    def evaluate_weights(self, hyper: Hyperparameters, weights: Parameters) -> float:
        """Return the log-likelihood of `weights`."""
        return parameters.compute_log_likelihood(*self.get_terms(hyper), weights)

    def maximise_weights(
        self,
        hyper: Hyperparameters,
        warm_start: Solution | None = None,
        progress: Progress = ignore_progress,
    ) -> Solution:
        rows, exposure = self.get_terms(hyper, scale_progress(progress, 0, 0.3))
        return solve_targets(
            rows, exposure, hyper.eta, self.settings, warm_start, scale_progress(progress, 0.3, 1)
        )


class _WarmStart(NamedTuple):
    """Initial attributed events, which transfer between values of β better than weights do."""

    base: FloatArray  # empty for a cold start
    links: CsrMatrix
    habit: FloatArray


class _TargetResults(NamedTuple):
    """Results per target.

    `base` and `habit` have shape (2, n_actions): the weight, then its attributed events.
    """

    base: FloatArray
    habit: FloatArray
    n_links: IntArray
    objective: FloatArray
    gap: FloatArray


class _Task(NamedTuple):
    first_target: int
    stop_target: int
    eta: float
    use_admm: bool
    stopping: StoppingRule
    sources: IntArray  # output: the source of each link into these targets
    links: FloatArray  # output, shape (capacity, 2): each link's weight and attributed events


def solve_targets(
    rows: DesignMatrix,
    exposure: Exposure,
    eta: float,
    settings: FitSettings,
    warm_start: Solution | None = None,
    progress: Progress = ignore_progress,
    targets: range | None = None,
) -> Solution:
    """Solve the problems of `targets`, by default all. Other targets get zero weights."""
    n_actions = len(rows.target_offsets) - 1
    use_admm = settings.solver == "admm"
    # ADMM's multiplicative updates cannot move a warm start's zero weights.
    if warm_start is None or use_admm:
        start = _WarmStart(np.empty(0), to_csr_matrix(sparse.csc_array((1, 1))), np.empty(0))
    else:
        base, links, habit = warm_start.attributed
        start = _WarmStart(base, to_csr_matrix(links), habit)
    results = _TargetResults(
        np.zeros((2, n_actions)),
        np.zeros((2, n_actions)),
        np.zeros(n_actions, np.int64),
        *np.zeros((2, n_actions)),
    )
    entry_counts = np.diff(rows.entry_offsets[rows.target_offsets]).astype(np.int64)
    cancelled = np.zeros(1, np.bool_)

    def solve_range(targets: range) -> tuple[IntArray, FloatArray, FloatArray]:
        gaps = np.zeros((2, settings.iteration_limit + 1))
        stopping = StoppingRule(
            float(settings.tolerance), settings.iteration_limit, cancelled, *gaps
        )
        capacity = np.minimum(entry_counts[targets.start : targets.stop], n_actions).sum()
        sources = np.empty(capacity, np.int32)
        links = np.empty((capacity, 2))
        task = _Task(targets.start, targets.stop, eta, use_admm, stopping, sources, links)
        n_links = _solve_target_range(rows, exposure, start, task, results)
        return sources[:n_links], links[:n_links], gaps[:, : np.count_nonzero(gaps[0]) + 1]

    parts = run_in_parallel(
        solve_range, split_targets(rows, targets), progress, "Fitting", cancelled
    )
    sources, link_values = (np.concatenate([part[k] for part in parts]) for k in (0, 1))
    gaps = np.zeros((2, max(part[2].shape[1] for part in parts)))
    for *_, part_gaps in parts:
        gaps[:, : part_gaps.shape[1]] += part_gaps

    def gather_parameters(k: int) -> Parameters:
        offsets = np.append(0, np.cumsum(results.n_links))
        matrix = sparse.csc_array(
            (link_values[:, k], sources, offsets), shape=(n_actions, n_actions)
        )
        return Parameters(results.base[k], matrix.sorted_indices(), results.habit[k])

    max_gaps = settings.tolerance * (np.diff(rows.target_offsets) + PRIOR)
    return Solution(
        weights=gather_parameters(0),
        attributed=gather_parameters(1),
        objective=float(results.objective.sum()),
        gaps=gaps[0] + np.cumsum(gaps[1]),
        converged=bool((results.gap <= max_gaps).all()),
    )


@kernel
def _solve_target_range(
    rows: DesignMatrix, exposure: Exposure, start: _WarmStart, task: _Task, out: _TargetResults
) -> int:
    """Solve the targets of `task`, fill `out`, and return the number of links written."""
    action_columns = np.zeros(len(out.gap), np.uint32)
    is_warm = len(start.base) > 0
    n_links = 0
    for target in range(task.first_target, task.stop_target):
        problem = build_problem(rows, target, exposure, task.eta, action_columns)
        point = create_initial_point(problem)
        if is_warm:
            _apply_warm_start(problem, point, start, target, action_columns)
        if task.use_admm:
            out.gap[target] = solve_by_admm(problem, point, task.eta, task.stopping)
        else:
            out.gap[target] = solve_by_coordinates(problem, point, is_warm, task.stopping)

        w, g = point.w, point.g
        out.objective[target] = compute_objective(problem, w, point.rate)
        out.base[0, target] = w[BASE]
        out.base[1, target] = max(w[BASE] * g[BASE] - PRIOR, 0.0)
        out.habit[0, target] = w[HABIT]
        out.habit[1, target] = w[HABIT] * g[HABIT]
        first_link = n_links
        for column in range(FIRST_LINK, len(w)):
            if w[column] > 0:
                task.sources[n_links] = problem.source[column]
                task.links[n_links, 0] = w[column]
                task.links[n_links, 1] = w[column] * g[column]
                n_links += 1
        out.n_links[target] = n_links - first_link
    return n_links


@kernel
def _apply_warm_start(
    problem: Problem, point: Point, start: _WarmStart, target: int, action_columns: IntArray
) -> None:
    """Set `point.w` from `start`. `action_columns` is scratch space, as in `build_problem`."""
    point.w[BASE] = (start.base[target] + PRIOR) / problem.cost[BASE]
    point.w[HABIT] = start.habit[target] / problem.cost[HABIT]
    for column in range(FIRST_LINK, len(point.w)):
        point.w[column] = 0.0
        action_columns[problem.source[column]] = column
    for link in range(start.links.offsets[target], start.links.offsets[target + 1]):
        link_column = action_columns[start.links.indices[link]]
        if link_column:
            point.w[link_column] = start.links.values[link] / problem.cost[link_column]
    for column in range(FIRST_LINK, len(point.w)):
        action_columns[problem.source[column]] = 0
