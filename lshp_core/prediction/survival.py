"""Mean waiting times and return probabilities, computed from a survival function."""

import numpy as np

from lshp_core.prediction.protocol import TimePredictor
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.jit import FloatArray, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress

# Rates vary over many orders of magnitude, so nodes are spaced evenly in log time.
_NODE_COUNT = 65
_DECADES = 6


def compute_simpson_nodes(
    length: float | FloatArray, decades: float = _DECADES
) -> tuple[FloatArray, FloatArray]:
    """Return log-spaced nodes from 0 to `length`, and their weights under Simpson's rule."""
    u = np.linspace(0, decades * np.log(10), _NODE_COUNT)
    coefficients = np.r_[1, np.tile([4, 2], _NODE_COUNT // 2)[:-1], 1] * u[1] / 3
    scale = np.asarray(length) / np.expm1(u[-1])
    return scale * np.expm1(u), scale * np.exp(u) * coefficients


def compute_mean_wait(log_survival: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the mean time to the next event, given that it occurs by the last node."""
    cdf = -np.expm1(log_survival)
    return (cdf[:, -1:] - cdf) @ weights / np.maximum(cdf[:, -1], 1e-300)


def predict_mean_wait(predictor: TimePredictor, queries: Queries) -> FloatArray:
    """Return the mean time to the next event, given that it occurs within the session gap."""
    delays, weights = compute_simpson_nodes(queries.log.session_gap)
    return np.concatenate(
        run_in_parallel(
            lambda block: compute_mean_wait(
                predictor.compute_log_survival(queries[block], delays), weights
            ),
            queries.split_blocks(),
        )
    )


def predict_return_probabilities(
    predictor: TimePredictor,
    queries: Queries,
    horizons: FloatArray,
    idle_time: float = 0,
    progress: Progress = ignore_progress,
) -> FloatArray:
    """Return the probability of an event by each horizon, given none within `idle_time`.

    The result has shape (n_queries, n_horizons).
    """
    delays = np.append(idle_time, horizons).astype(float)
    log_survival = np.vstack(
        run_in_parallel(
            lambda block: predictor.compute_log_survival(queries[block], delays),
            queries.split_blocks(),
            progress,
            "Forecasting returns",
        )
    )
    return -np.expm1(np.minimum(log_survival[:, 1:] - log_survival[:, :1], 0))
