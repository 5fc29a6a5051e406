"""A one-sentence summary of a comparison."""

from collections.abc import Callable

from lshp_core.evaluation.model_registry import CUSTOM_LSHP_ID, TUNED_LSHP_ID
from lshp_core.runtime.jit import FloatArray
from lshp_core.stats.intervals import Estimate

MIN_SIGNIFICANCE_USERS = 10


def describe_best_model(
    model_scores: dict[str, tuple[str, FloatArray]],
    estimate_mean: Callable[[FloatArray], Estimate],
    n_users: int,
    metric_label: str,
) -> str:
    """Describe the best model. `model_scores` maps an id to its label and its score per case.

    "Clearly" means that the 95% interval of the paired difference, over users, excludes zero.
    """
    if not model_scores or not n_users:
        return "There are no results to judge."
    means = {name: estimate_mean(values).value for name, (_, values) in model_scores.items()}
    best, *others = sorted(means, key=lambda name: (-means[name], name))
    # Tuned and custom LSHP are the same model, so only the better one is mentioned.
    best_lshp, *other_lshp = [
        name for name in (best, *others) if name in (TUNED_LSHP_ID, CUSTOM_LSHP_ID)
    ] or [best]
    others = [name for name in others if name not in other_lshp]

    def format_score(name: str) -> str:
        return f"{model_scores[name][0]} at {means[name]:.3f}"

    def is_significant(better: str, worse: str) -> bool:
        return estimate_mean(model_scores[better][1] - model_scores[worse][1]).low > 0

    if not others:
        return (
            f"{model_scores[best][0]} scores a {metric_label} of {means[best]:.3f}, "
            "with no other model to compare."
        )
    opening = (
        f"{model_scores[best][0]} ranks the next action best, "
        f"with a {metric_label} of {means[best]:.3f}"
    )
    if n_users < MIN_SIGNIFICANCE_USERS:
        return (
            f"{opening}, but with only {n_users} held-out "
            f"{'user' if n_users == 1 else 'users'} that may be chance."
        )
    relation = "clearly ahead of" if is_significant(best, others[0]) else "though within noise of"
    sentence = f"{opening}, {relation} {format_score(others[0])}"
    if best_lshp in others[1:]:
        sentence += (
            f"; {format_score(best_lshp)} is "
            f"{'clearly behind' if is_significant(best, best_lshp) else 'within noise of'} the best"
        )
    return sentence + "."
