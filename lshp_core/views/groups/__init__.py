"""Differences between the links of two groups or periods."""

from lshp_core.views.features import FeatureSpec
from lshp_core.views.groups.group_views import differences

__all__ = ["FEATURE", "differences"]

FEATURE = FeatureSpec(
    id="groups",
    title="Groups",
    question="Do two groups, or two periods, behave differently?",
    icon="compare",
    section="Users",
    order=80,
    dependent_options={
        "groups.attribute": ("groups.first", "groups.second"),
        "groups.first": ("groups.second",),
    },
)
