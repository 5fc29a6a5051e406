"""The model's hyperparameters and diagnostics."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="fit",
    title="Fit",
    question="How is the model set, and does it fit?",
    icon="tune",
    section="Model",
    order=100,
    sample_subject="The checks, and accuracy at other settings, come",
)
