"""Views that attribute one user's events to their causes."""

import math
from dataclasses import dataclass

import pandas as pd

from lshp_core.analysis import options, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.hawkes import explanation
from lshp_core.text.escaping import truncate_middle
from lshp_core.text.rich_text import Name, Sentence, format_count
from lshp_core.views.common import name_resolution
from lshp_core.views.goal import attribution_views
from lshp_core.views.journeys.charts import plot_journey
from lshp_core.views.registry import Placement, register_resolver, register_view
from lshp_core.views.view import View, make_chart

EVENTS_PER_PAGE = 25


@dataclass(kw_only=True)
class JourneyView(View):
    page: int
    n_pages: int
    events: dict[int, str]  # the plotted events' labels, by index in the user's history
    event: int  # the index of the event that the text describes


def build_user_shares_task(analysis: Analysis) -> Task[pd.DataFrame]:
    return Task(
        explanation.compute_user_shares,
        shared_tasks.build_fit_task(analysis),
        shared_tasks.build_events_task(analysis),
        label="Explaining each event",
    )


@register_view("journeys.all_users", is_pinnable=False, workbook=Placement(50, "Users"))
def build_all_users_view(analysis: Analysis) -> View:
    return View(title="All users", tables={"users": analysis.get_result(build_user_shares_task)})


def list_example_users(analysis: Analysis) -> dict[str, str]:
    """Return example users, keyed by the reason for selecting them."""
    return explanation.select_example_users(analysis.get_result(build_user_shares_task))


@register_resolver("user")
def resolve_user(analysis: Analysis) -> str:
    return analysis.recipe.user or next(iter(list_example_users(analysis).values()))


@register_view("journeys.journey", is_pinnable=False)
def build_journey_view(analysis: Analysis) -> JourneyView:
    """Return one page of a user's events, each split by cause (the paper's Fig. 2)."""
    log = analysis.get_result(shared_tasks.build_events_task)
    journey_options = analysis.recipe.journey
    user = name_resolution.validate_user(analysis, resolve_user(analysis))
    code = log.get_user_code(user)
    n_events = int(log.events_per_user[code])
    n_pages = math.ceil(n_events / EVENTS_PER_PAGE)
    page = min(journey_options.page, n_pages)
    page_slice = slice((page - 1) * EVENTS_PER_PAGE, min(page * EVENTS_PER_PAGE, n_events))
    summary = (
        f"Events {page_slice.start + 1:,} to {page_slice.stop:,} of {n_events:,}, in "
        f"{format_count(log.sessions_per_user[code], 'session')}. Each bar is one event, split as "
        "the model accounts for it."
    )
    if journey_options.model == options.PLUS:
        plus = analysis.get_result(shared_tasks.build_first_stage_plus_task)
        causes = plus.explain(log, user, page_slice)
        summary += (
            " LSHP+'s reasons are those of its guess, and are not tested against chance. "
            f"{plus.sampling_}"
        )
    else:
        causes = explanation.explain_events(
            analysis.get_result(shared_tasks.build_fit_task), log, user, page_slice
        )
    top_causes = causes.drop_duplicates("event").set_index("event")
    # Default to the event whose top cause has the smallest share, preferring goal events.
    goals = top_causes[attribution_views.get_goal_mask(analysis, user, top_causes.index)]
    default_event = int((goals if len(goals) else top_causes)["share"].idxmin())
    event = journey_options.event if journey_options.event in top_causes.index else default_event
    assert event is not None
    return JourneyView(
        title="One journey",
        text={
            "extent": [summary.rstrip()],
            "event": explanation.describe_event(causes[causes["event"] == event]),
        },
        charts={"journey": make_chart(plot_journey, causes, event)},
        page=page,
        n_pages=n_pages,
        events={
            index: f"{index + 1}. {truncate_middle(action, 80)}"
            for index, action in top_causes["action"].items()
        },
        event=event,
        source="journeys.example",
    )


@register_view(
    "journeys.example",
    options=("user", "journey"),
    appendix=Placement(30, "One journey"),
    code_columns=("cause", "verdict"),
)
def build_example_journey_view(analysis: Analysis) -> View:
    """Return a journey for a report.

    Without `report.with_ids` it omits timestamps, which would identify the user in the log.
    """
    if analysis.recipe.user not in analysis.get_result(shared_tasks.build_events_task).users:
        analysis = analysis.edit(user=None)
    journey = build_journey_view(analysis)
    with_ids = analysis.recipe.report.with_ids
    user_sentence: Sentence = (
        ["This is user ", Name(resolve_user(analysis)), "."] if with_ids else ["This is one user."]
    )
    return View(
        title=journey.title,
        text={"who": user_sentence, "extent": journey.text["extent"]},
        charts={
            "journey": make_chart(plot_journey, journey.charts["journey"].data, None, with_ids)
        },
    )
