"""A goal's drivers, attribution and forecast."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="goal",
    title="Goal",
    question="What makes the goal more likely, and what is it attributed to?",
    icon="flag",
    section="Behaviour",
    order=50,
)
