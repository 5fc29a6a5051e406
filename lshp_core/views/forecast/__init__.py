"""Forecasts for each user and in total, and their backtest."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="forecast",
    title="Forecast",
    question="What will each user do next, and who will come back?",
    icon="online_prediction",
    section="Users",
    order=90,
)
