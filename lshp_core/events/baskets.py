"""Market basket analysis. A basket is the set of a user's events that share a timestamp."""

import numpy as np
import pandas as pd
import scipy

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import run_in_parallel
from lshp_core.runtime.thread_limits import single_threaded_blas
from lshp_core.stats.e_values import MIN_SUPPORT, to_p_values
from lshp_core.stats.multiple_testing import apply_benjamini_hochberg

MAX_ITEMS = 3000
MAX_PAIRS = 1000
_MAX_PAIR_OPERATIONS = 2 * 10**9
_ITEM_BLOCK_SIZE = 128


def bought_together(log: EventLog) -> pd.DataFrame:
    """Find item pairs that occur in the same basket more often than in a shuffled log.

    Args:
        log: The event log. A basket is a user's events that share a timestamp. Only the 3,000 most
            frequent items are paired.

    Returns:
        Up to 1,000 pairs, in descending order of evidence. `lift` is the share of the first item's
        baskets that contain the second item, divided by the share of all baskets that contain it.
    """
    starts = np.flatnonzero(np.append(True, np.diff(log.logged_times) != 0) | log.opens_user)
    items = np.argsort(-log.events_per_action, kind="stable")[:MAX_ITEMS]
    incidence = log.count_actions_between(np.append(starts, len(log))).sign()[:, items]
    if (np.diff(incidence.indptr).astype(float) ** 2).sum() > _MAX_PAIR_OPERATIONS:
        raise InputError(
            "The baskets are too large to pair their items. Fold rare actions into one."
        )
    incidence_csc = incidence.tocsc()
    baskets_per_item = incidence.sum(axis=0)

    # Any two items co-occur more in large baskets, so the null model conditions on basket size.
    sizes, n_baskets = np.unique(np.diff(starts, append=len(log)), return_counts=True)
    probabilities = 1 - (1 - log.events_per_action[items] / len(log)) ** sizes[:, None]
    weighted_probabilities = probabilities * (n_baskets * (sizes > 1))[:, None]

    def find_candidate_pairs(start: int) -> tuple[np.ndarray, ...]:
        """Pair one block of items with all later items. Blocking keeps the work in cache."""
        rows = slice(start, start + _ITEM_BLOCK_SIZE)
        block_counts = (incidence_csc[:, rows].T @ incidence).toarray()[:, start:]
        block_expected = probabilities[:, rows].T @ weighted_probabilities[:, start:]
        indices = np.nonzero(np.triu(block_counts > np.maximum(block_expected, MIN_SUPPORT - 1), 1))
        return (
            indices[0] + start,
            indices[1] + start,
            block_counts[indices],
            block_expected[indices],
        )

    with single_threaded_blas:
        blocks = run_in_parallel(find_candidate_pairs, range(0, len(items), _ITEM_BLOCK_SIZE))
    pairs = [np.concatenate(arrays) for arrays in zip(*blocks, strict=True)]
    top_indices = np.argsort(-_compute_poisson_evidence(*pairs[2:]))[:MAX_PAIRS]
    first, second, pair_counts, expected = (arrays[top_indices] for arrays in pairs)

    # Count distinct users, so that one user's repeated order cannot make a pair significant.
    baskets = incidence_csc[:, first].multiply(incidence_csc[:, second]).tocoo()
    user_counts = (
        pd.Series(log.user_codes[starts][baskets.row]).groupby(baskets.col).nunique().to_numpy()
    )
    evidence = _compute_poisson_evidence(user_counts, expected) * (user_counts >= MIN_SUPPORT)
    table = pd.DataFrame(
        {
            "first": log.actions[items[first]],
            "second": log.actions[items[second]],
            "baskets": pair_counts.astype(np.int64),
            "users": user_counts,
            "first_baskets": baskets_per_item[first].astype(np.int64),
            "second_baskets": baskets_per_item[second].astype(np.int64),
            "all_baskets": len(starts),
            "lift": pair_counts / baskets_per_item[first] / baskets_per_item[second] * len(starts),
        }
    )
    order = np.argsort(-evidence, kind="stable")
    is_significant = apply_benjamini_hochberg(
        to_p_values(evidence), len(items) * (len(items) - 1) // 2
    )
    return table.iloc[order[is_significant[order]]].reset_index(drop=True)


def _compute_poisson_evidence(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the Poisson log-likelihood ratio where `observed` exceeds `expected`, else 0."""
    return scipy.special.kl_div(observed, expected) * (observed > expected)
