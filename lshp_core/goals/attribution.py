"""Attribution of observed goals to actions or channels."""

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.goals.multi_touch import RULES, compute_rule_attribution
from lshp_core.goals.removal_effects import (
    CauseTree,
    compute_removal_effects,
    mark_attributed_events,
)
from lshp_core.runtime.jit import BoolArray, FloatArray

METHODS = ("removal", *RULES)


def build_attribution_table(
    log: EventLog,
    goal_mask: BoolArray,
    tree: CauseTree,
    window: int,
    path: pd.Index,
    values: FloatArray | None,
) -> pd.DataFrame:
    """Return each action's share of goals, and of their `values` if given, for each method.

    The rule-based methods skip the steps of `path`, since one would receive every last touch.
    Shares are of the goals within `mark_attributed_events`.
    """
    is_retained = mark_attributed_events(log, goal_mask)
    is_goal_retained = is_retained[goal_mask]
    goal_weights = (
        np.column_stack([np.ones(goal_mask.sum()), *([] if values is None else [values])])
        * is_goal_retained[:, None]
    )
    removal = np.zeros((goal_weights.shape[1], len(log.actions)))
    on_path = log.actions.isin(path)
    removal[:, log.actions.get_indexer(tree.actions)] = compute_removal_effects(tree, goal_weights)
    attributions = {"removal": removal} | compute_rule_attribution(
        log if is_retained.all() else log.select_events(is_retained),
        goal_mask[is_retained],
        ~on_path,
        window,
        goal_weights[is_goal_retained],
    )
    non_goal_counts = np.bincount(log.action_codes[~goal_mask], minlength=len(log.actions))
    table = pd.DataFrame(
        {"action": log.actions, "on_path": on_path, "of_events": non_goal_counts / len(log)}
    )
    for column, suffix in enumerate(("", "_value")[: goal_weights.shape[1]]):
        for method, attribution in attributions.items():
            table[method + suffix] = attribution[column] / (goal_weights[:, column].sum() or 1)
    table = table[(non_goal_counts > 0) & table[list(METHODS)].any(axis=1)]
    return table.sort_values(["removal", "linear"], ascending=False, ignore_index=True)
