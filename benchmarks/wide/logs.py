"""Simulated logs in the shapes that the wide benchmark uses."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import IS_SMOKE_RUN

_N_CLASSES = 5
_DAYS = 90


class Shape(NamedTuple):
    users: int
    events_per_user: int
    actions: int
    session_length: float
    mean_gap: float = 40  # seconds between a session's events, or 0 for baskets


SHAPES = {
    "small": Shape(200, 25, 50, 5),
    "usual": Shape(10_000, 25, 50, 5),
    "usual×10": Shape(100_000, 25, 50, 5),
    "catalogue": Shape(10_000, 25, 100_000, 5),
    "catalogue×10": Shape(100_000, 25, 100_000, 5),
    "passers-by": Shape(1_000_000, 2, 500, 2),
    "one-user": Shape(1, 200_000, 5000, 8),
    "marathons": Shape(100, 2500, 2000, np.inf),
    "baskets": Shape(5000, 50, 3000, 12, mean_gap=0),
}
if IS_SMOKE_RUN:
    SHAPES = dict.fromkeys(SHAPES, SHAPES["small"])


def get_labels_path(log: Path) -> Path:
    return log.with_suffix(".labels.csv")


def write_simulated_log(shape: Shape, path: Path) -> Path:
    """Write a log and its labels.

    Half of the actions depend on the previous action, and the rest on the user's latent class.
    """
    rng = np.random.default_rng(0)
    grid = (shape.users, shape.events_per_user)
    user_class = rng.integers(_N_CLASSES, size=shape.users)
    n_actions = shape.actions
    actions = ((rng.random(grid) ** 3 + user_class[:, None] / _N_CLASSES) * n_actions).astype(
        np.int64
    ) % n_actions
    successors = (7 * np.roll(actions, 1, axis=1) + rng.integers(1, 4, grid)) % n_actions
    actions = np.where(rng.random(grid) < 0.5, successors, actions).ravel()
    # Ensure that every action occurs.
    actions[rng.permutation(len(actions))[:n_actions]] = np.arange(n_actions)
    mean_break = 86_400 * min(3, _DAYS * shape.session_length / shape.events_per_user)
    is_session_start = rng.random(grid) < 1 / shape.session_length
    between_session_gaps = 1900 + rng.exponential(mean_break, grid)
    within_session_gaps = 1 + rng.exponential(shape.mean_gap, grid)
    gaps = np.where(
        is_session_start,
        between_session_gaps,
        within_session_gaps if shape.mean_gap else 0,
    )
    times = (1.7e9 + rng.random((shape.users, 1)) * _DAYS * 86_400 + gaps.cumsum(axis=1)).ravel()
    order = np.argsort(times)
    users = pa.array([f"u{user}" for user in range(shape.users)])
    columns = {
        "user": users.take(order // shape.events_per_user),
        "action": pa.array([f"page {action}" for action in range(n_actions)]).take(actions[order]),
        "time": times[order].astype("datetime64[s]"),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    pd.DataFrame({"user": users, "bought": rng.random(shape.users) < 0.1 + user_class / 10}).to_csv(
        get_labels_path(path), index=False
    )
    return path
