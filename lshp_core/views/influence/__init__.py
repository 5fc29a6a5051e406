"""The links between actions, as a heatmap, bars and a network."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="influence",
    title="Influence",
    question="What leads to what?",
    icon="grid_on",
    section="Behaviour",
    order=20,
    sample_subject="Anything else here comes",
)
