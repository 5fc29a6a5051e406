"""Key metrics, and the findings of the other features."""

from lshp_core.views.features import FeatureSpec
from lshp_core.views.overview.summary import findings

__all__ = ["FEATURE", "findings"]

FEATURE = FeatureSpec(
    id="overview",
    title="Overview",
    question="What does this log say?",
    icon="dashboard",
    section="",
    order=10,
    sample_subject="Key figures and findings come",
)
