"""Funnels, flows and retention."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="paths",
    title="Paths",
    question="Where do users go, and where do they drop off?",
    icon="account_tree",
    section="Behaviour",
    order=40,
    dependent_options=dict.fromkeys(
        ("flow.anchor", "flow.collapses_repeats", "group_by"), ("flow.branch",)
    ),
)
