"""Task factories for the user map, in a separate module because scikit-learn imports slowly."""

from string import ascii_uppercase

import numpy as np
import pandas as pd

from lshp_core.analysis.options import MapOptions
from lshp_core.analysis.tasks import Task
from lshp_core.embeddings.negative_sampling import Vectors
from lshp_core.embeddings.representations import UserVectors
from lshp_core.embeddings.user_map import UserMap, compute_layout
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.progress import Progress


def build_vectors_task(log: Task[EventLog], options: MapOptions) -> Task[UserVectors]:
    return Task(UserVectors, log, options.vectors)


def build_map_task(
    log: Task[EventLog], attributes: Task[pd.DataFrame], options: MapOptions
) -> Task[UserMap]:
    arguments = build_vectors_task(log, options), options.method, options.n_groups, attributes
    return Task(_build_map, *arguments, label="Mapping users")


def build_layout_task(log: Task[EventLog], options: MapOptions) -> Task[Vectors]:
    vectors = build_vectors_task(log, options)
    return Task(compute_layout, vectors, options.method, label="Laying out the map")


def build_group_letters_task(user_map: Task[UserMap]) -> Task[pd.Series]:
    return Task(_get_group_letters, user_map)


def _build_map(
    vectors: UserVectors,
    method: str,
    group_count: int | None,
    attributes: pd.DataFrame,
    progress: Progress,
) -> UserMap:
    return UserMap(vectors, method, group_count, progress, attributes)


def _get_group_letters(user_map: UserMap) -> pd.Series:
    return pd.Series(np.array(list(ascii_uppercase))[user_map.groups], name="group")
