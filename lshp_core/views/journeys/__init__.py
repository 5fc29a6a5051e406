"""The attribution of one user's events to their causes."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="journeys",
    title="Journeys",
    question="Why did this user do that?",
    icon="route",
    section="Behaviour",
    order=30,
    dependent_options={"user": ("journey.page", "journey.event")},
)
