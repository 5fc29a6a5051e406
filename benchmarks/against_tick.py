"""SparseHP compared with L-BFGS-B on tick's likelihood, run to the same objective value."""

import time

import numpy as np
from scipy import optimize

from benchmarks.common import IS_SMOKE_RUN, measure_best_time, parse_logs_directory
from lshp_core import EventLog, SparseHP, read_log
from lshp_core.runtime.jit import CPU_COUNT
from lshp_core.text.durations import MODEL_UNIT

BETA = 3.0
ETA = 1.0
TOLERANCE_NATS = 2.0
TIMEOUT_SECONDS = 30


def to_realisations(log: EventLog) -> tuple[list[list[np.ndarray]], np.ndarray]:
    """Return each user's event times by action, relative to their first event, and end times."""
    users = []
    ends = []
    for start, stop in zip(log.user_offsets, log.user_offsets[1:], strict=False):
        times = (log.times[start:stop] - log.times[start]) / MODEL_UNIT
        actions = log.action_codes[start:stop]
        users.append([times[actions == action] for action in range(len(log.actions))])
        ends.append(times[-1])
    return users, np.array(ends)


def minimise_with_tick(log: EventLog, target: float, use_square_roots: bool) -> tuple[float, float]:
    """Minimise to within `TOLERANCE_NATS` of `target`, or time out. Return time and objective.

    By default the variables are the bounded weights. With `use_square_roots` they are the square
    roots of expected event counts. L-BFGS-B then needs far fewer iterations, and this is the
    fastest configuration that we found for tick.
    """
    from tick.hawkes import ModelHawkesExpKernLogLik

    n_actions = len(log.actions)
    users, ends = to_realisations(log)
    start = time.perf_counter()
    model = ModelHawkesExpKernLogLik(BETA, n_threads=CPU_COUNT).fit(users, end_times=ends)
    # tick's kernel is α β exp(−β t), indexed [target, source].
    # Its loss is per event, less n_actions T.
    penalty = np.append(np.zeros(n_actions), np.full(n_actions * n_actions, ETA * BETA))
    exposure = np.append(np.full(n_actions, ends.sum()), np.tile(log.events_per_action, n_actions))

    def compute_objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        weights, gradient = (
            (x**2 / exposure, 2 * x / exposure) if use_square_roots else (x, np.ones(len(x)))
        )
        value = model.loss(weights) * len(log) + n_actions * ends.sum() + penalty @ weights
        return value, (model.grad(weights) * len(log) + penalty) * gradient

    def check_stopping(intermediate_result: optimize.OptimizeResult) -> None:
        if (
            intermediate_result.fun <= target + TOLERANCE_NATS
            or time.perf_counter() > start + TIMEOUT_SECONDS
        ):
            raise StopIteration

    initial_weights = np.append(
        log.events_per_action / ends.sum() / 2, np.full(n_actions * n_actions, 0.5 / n_actions)
    )
    result = optimize.minimize(
        compute_objective,
        np.sqrt(initial_weights * exposure) if use_square_roots else initial_weights,
        jac=True,
        method="L-BFGS-B",
        callback=check_stopping,
        bounds=None
        if use_square_roots
        else [(1e-10, None)] * n_actions + [(0, None)] * n_actions * n_actions,
        options={"ftol": 0, "gtol": 0},
    )
    return time.perf_counter() - start, result.fun


def main() -> None:
    log = read_log(parse_logs_directory(__doc__) / "stepik_first2days.csv.gz", paper_filters=True)
    lshp_seconds, model = measure_best_time(
        10, lambda: SparseHP(beta=BETA, eta=ETA, likelihood="paper").fit(log)
    )
    target = -model.log_likelihood(log) + ETA * model.A_.sum()
    print(f"{log}\nSparseHP, rows included: {lshp_seconds:.4f} s to {target:,.2f}")
    if IS_SMOKE_RUN:
        return
    for name, use_square_roots in (("over square roots", True), ("over the weights", False)):
        seconds, objective_value = minimise_with_tick(log, target, use_square_roots)
        outcome = "" if objective_value <= target + TOLERANCE_NATS else ", and stopped short"
        print(
            f"tick, {name}: {seconds:.1f} s to {objective_value:,.2f}, "
            f"{seconds / lshp_seconds:,.0f} times as long{outcome}"
        )


if __name__ == "__main__":
    main()
