"""The view of each property's type."""

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.properties import build_type_table
from lshp_core.text.value_types import AMBIGUOUS, PROPERTY_TYPES
from lshp_core.views.registry import register_view
from lshp_core.views.view import View

TYPE_TITLES = PROPERTY_TYPES | {AMBIGUOUS: "Number, with 1.234 unclear"}


@register_view("data.properties", is_pinnable=False)
def build_properties_view(analysis: Analysis) -> View:
    table = analysis.get_result(_build_type_table_task)
    return View(title="Properties", tables={"properties": table})


def _build_type_table_task(analysis: Analysis) -> Task[pd.DataFrame]:
    log = shared_tasks.build_full_events_task(analysis)
    return Task(build_type_table, log, label="Finding the properties' types")
