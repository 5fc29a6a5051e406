"""User embeddings: their map, and their evaluation on labels."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="user_map",
    title="User map",
    question="What kinds of users are there?",
    icon="scatter_plot",
    section="Users",
    order=70,
    dependent_options=dict.fromkeys(
        ("experiment.target", "experiment.labels", "experiment.action", "experiment.cut"),
        ("experiment.is_wanted",),
    ),
)
