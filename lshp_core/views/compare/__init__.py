"""The comparison of LSHP with its baselines."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="compare",
    title="Compare",
    question="Is LSHP better than simple rules and neural networks?",
    icon="leaderboard",
    section="Model",
    order=110,
)
