"""Pinned charts, which the exports include."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="share",
    title="Share",
    question="A report, the tables, and the analysis itself, each as one file.",
    icon="ios_share",
    section="Files",
    order=130,
    sample_subject="Whatever is about users comes",
)
