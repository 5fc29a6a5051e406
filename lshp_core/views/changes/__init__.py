"""Metrics that changed between two periods."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="changes",
    title="Changes",
    question="What is different from last period?",
    icon="trending_down",
    section="Behaviour",
    order=60,
)
