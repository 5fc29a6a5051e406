"""Links from one session to the next, which LSHP's same-session links cannot represent."""

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.events.independent_units import assign_session_clusters
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import FloatArray
from lshp_core.stats.e_values import compute_grouped_log_evidence, to_p_values
from lshp_core.stats.multiple_testing import apply_benjamini_hochberg


def find_next_session_links(log: EventLog, action: str) -> pd.DataFrame:
    """Find the actions that predict `action` in the next session, strongest evidence first.

    Every session without `action` counts, whether or not the user returned; repeats of `action` are
    habit, and are excluded. A source must exceed both the baseline rate over sessions and the rate
    expected in a shuffled log.
    """
    if action not in log.actions:
        raise InputError(f"The log has no action {action!r}.")
    code = log.actions.get_loc(action)
    incidence = log.session_counts.sign()
    has_action = incidence[:, [code]].toarray().ravel() > 0
    has_next = np.append(~log.opens_user[log.session_offsets[1:-1]], False)
    is_followed = has_next & np.roll(has_action, -1) & ~has_action
    session_counts = ~has_action @ incidence
    followed_counts = is_followed @ incidence
    baseline_rate = is_followed.sum() / max((~has_action).sum(), 1)
    # A longer session contains more actions, so the null depends on the next session's length.
    popularity = log.events_per_action[code] / len(log)
    next_size = np.diff(log.session_offsets[1:])
    shuffled_probabilities = has_next * (1 - (1 - popularity) ** np.append(next_size, 0))

    clusters = assign_session_clusters(log, len(log.users))
    offsets = np.searchsorted(clusters, np.arange(clusters[-1] + 2))

    def sum_by_cluster(values: FloatArray) -> sparse.csr_array:
        return sparse.csr_array((values * ~has_action, np.arange(len(values)), offsets)) @ incidence

    observed = sum_by_cluster(is_followed.astype(float))

    def compute_evidence(null_probabilities: FloatArray) -> FloatArray:
        expected = sum_by_cluster(null_probabilities).tocoo()
        observed_counts = observed[expected.coords] if expected.nnz else expected.data
        return compute_grouped_log_evidence(
            expected.col, observed_counts, expected.data, len(log.actions)
        )

    evidence = np.minimum(
        compute_evidence(shuffled_probabilities),
        compute_evidence(np.full(len(has_action), baseline_rate)),
    )
    # Any action can be the target, so correct for all pairs of actions.
    is_significant = apply_benjamini_hochberg(to_p_values(evidence), len(log.actions) ** 2) & (
        followed_counts > session_counts * baseline_rate
    )
    sources = np.flatnonzero(is_significant)[np.argsort(-evidence[is_significant], kind="stable")]
    followed_incidence = incidence[np.flatnonzero(is_followed)][:, sources].tocoo()
    users = log.user_codes[log.session_offsets[:-1]][is_followed][followed_incidence.row]
    return pd.DataFrame(
        {
            "source": log.actions[sources],
            "visits": session_counts[sources].astype(int),
            "followed": followed_counts[sources].astype(int),
            "users": pd.Series(users).groupby(followed_incidence.col).nunique().to_numpy(),
            "rate": followed_counts[sources] / session_counts[sources],
            "usual_rate": baseline_rate,
        }
    )
