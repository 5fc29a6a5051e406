"""How the log was read, and what it contains."""

from lshp_core.views.features import FeatureSpec

FEATURE = FeatureSpec(
    id="data",
    title="Data",
    question="Was the file read as you meant, and do the totals match yours?",
    icon="table",
    section="Files",
    order=120,
    dependent_options={
        "reading.layout": ("reading.user", "reading.action", "reading.time"),
        "reading.table": (
            "reading.user",
            "reading.action",
            "reading.time",
            "reading.session",
            "reading.query",
        ),
        "reading.time": ("reading.time_format", "reading.year"),
        "labels": ("reading.labels_key",),
        "names": ("reading.names_key",),
    },
)
