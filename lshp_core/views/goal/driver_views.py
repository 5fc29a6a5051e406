"""Views of the actions that raise or lower the probability of the goal."""

from typing import Any

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.user_weights import describe_down_weighting
from lshp_core.goals.drivers import MAX_ACTIONS, MIN_USERS, UNPROVEN, Drivers, find_drivers
from lshp_core.goals.target import ACTION, LABEL, RETURN, Target
from lshp_core.text.durations import format_duration
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent, join_sentences
from lshp_core.views.common.finding_text import make_contrast_chart
from lshp_core.views.goal import goal_selection
from lshp_core.views.goal.charts import format_effect, format_points, plot_effects
from lshp_core.views.registry import FindingSource, Placement, register_view
from lshp_core.views.view import Finding, View, make_chart

_MIN_BARS = 6
_MAX_BARS = 14
CAUTION = (
    "Each effect compares users whose histories were alike, of whom some did this next and others "
    "something typical. It is not proof of cause: intent that no history shows can still mislead, "
    "so test a change before relying on it."
)


def build_drivers_task(analysis: Analysis) -> Task[Drivers]:
    inputs = (
        goal_selection.build_target_task(analysis),
        goal_selection.resolve_goal(analysis).window,
        shared_tasks.build_user_attributes_task(analysis),
    )
    return Task(
        find_drivers,
        shared_tasks.build_events_task(analysis),
        *inputs,
        analysis.recipe.model.seed,
        label="Finding drivers",
    )


def _build_findings(analysis: Analysis) -> list[Finding]:
    n_converted = analysis.get_result(build_drivers_task, in_background=True).reached
    view = build_drivers_view(analysis)
    return [
        Finding(
            f"What {row.verdict} the goal's chance",
            view.text[row.verdict],
            # Use the confidence bound nearest to zero as a conservative effect size.
            0.2 + 2 * min(abs(row.low), abs(row.high)) * row.users / n_converted,
            make_contrast_chart(
                {"Did it": row.rate, "Comparable users": min(max(row.rate - row.effect, 0), 1)}
            ),
            "goal",
            {"goal_options": {"question": "drivers"}},
        )
        for row in view.tables["drivers"]
        .query(f"verdict != '{UNPROVEN}'")
        .drop_duplicates("verdict")
        .itertuples()
    ]


@register_view(
    "drivers.drivers",
    options=("goal", "goal_options"),
    report=Placement(30, "What moves the goal"),
    workbook=Placement(80, "Drivers"),
    findings=FindingSource(50, _build_findings, is_slow=True),
    code_columns=("verdict",),
)
def build_drivers_view(analysis: Analysis) -> View:
    goal = goal_selection.resolve_goal(analysis)
    target = analysis.get_result(goal_selection.build_target_task)
    result = analysis.get_result(build_drivers_task)
    effects = result.effects
    path = result.path
    value_note = ""
    if analysis.recipe.goal_options.value and goal.kind == ACTION:
        goal_values = analysis.get_result(goal_selection.build_goal_values_task)
        effects = effects.assign(value_at_stake=effects["at_stake"] * goal_values.values.mean())
        value_note = goal_values.note
    goal_columns = {"goal": target.name, "within": goal.within}
    view = View(
        title="What moves the goal",
        tables={"drivers": effects.assign(**goal_columns), "path": path.assign(**goal_columns)},
    )
    if value_note:
        view.text["values"] = [value_note]
    significant = effects[effects["verdict"] != UNPROVEN]
    for verdict, rows in significant.groupby("verdict", sort=False):
        view.text[verdict] = _describe_effect(next(rows.itertuples()), target, goal)
    if not len(significant):
        view.text["nothing"] = [
            "No action is shown to make the goal, ",
            *goal_selection.describe_target(target),
            f", more or less likely{goal.window_phrase}.",
        ]
    view.text["power"] = [
        f"For half of the {format_count(len(effects), 'action')} tested, this log could have "
        f"found an effect of {100 * min(effects['detectable'].median(), 1):.1f} points; for the "
        f"best known, of {100 * min(effects['detectable'].min(), 1):.1f}."
    ]
    if len(path):
        steps: list[Sentence] = [
            [Name(row.action), f" ({format_percent(row.of_goals)})"]
            for row in path.head(_MIN_BARS).itertuples()
        ]
        n_omitted = len(path) - len(steps)
        omitted: list[Sentence] = [[f"{n_omitted:,} more"]] if n_omitted else []
        view.text["path"] = [
            "Nearly all who reach the goal first pass through ",
            *join_sentences([*steps, *omitted]),
            ". That is the path, and no lever.",
        ]
    view.text["extent"] = _describe_coverage(result, target, goal)
    view.text["caution"] = [CAUTION]
    plotted = effects.head(min(max(len(significant), _MIN_BARS), _MAX_BARS))
    view.charts["drivers"] = make_chart(plot_effects, plotted)._replace(data=view.tables["drivers"])
    return view


def format_effects(effects: pd.DataFrame) -> pd.DataFrame:
    """Return `effects` for display, with each effect and its interval as text in `points`."""
    return effects.assign(points=list(map(format_effect, effects.itertuples()))).round(3)


def _describe_effect(row: Any, target: Target, goal: goal_selection.Goal) -> Sentence:
    direction, bounds = (
        ("more", (row.low, row.high)) if row.effect > 0 else ("less", (-row.high, -row.low))
    )
    others_phrase = (
        ""
        if pd.isna(row.others_rate)
        else f", against {format_percent(row.others_rate)} of other users"
    )
    alternative: Sentence = (
        [] if pd.isna(row.against) else [" who mostly did ", Name(row.against), " instead"]
    )
    return [
        "After ",
        Name(row.action),
        ", the goal (",
        *goal_selection.describe_target(target),
        f") is {format_points(abs(row.effect))} points {direction} likely{goal.window_phrase} "
        "than for comparable users",
        *alternative,
        f" ({format_points(bounds[0])} to {format_points(bounds[1])}): of the "
        f"{format_count(row.users, 'user')} who did it, {row.reached:,} "
        f"({format_percent(row.rate)}) then reached the goal{others_phrase}.",
    ]


def _describe_coverage(result: Drivers, target: Target, goal: goal_selection.Goal) -> Sentence:
    eligibility = {
        ACTION: "an event before their first goal whose window the log covers",
        RETURN: "an event whose window the log covers",
        LABEL: f"a known label, whose first {format_duration(goal.window)} the log covers",
    }[target.kind]
    sentence: Sentence = [
        f"Of {format_count(result.users, 'user')} with {eligibility}, {result.reached:,} reached "
        "it."
    ]
    if target.kind == LABEL:
        sentence.append(" Histories end there, or at any action that gives the label away.")
    if result.sampled:
        sentence.append(f" The effects are from a random {result.sampled:,} of them.")
    sentence += describe_down_weighting(result.down_weighted)
    if result.attributes:
        sentence += [
            " Comparisons also allow for ",
            *join_sentences([[Name(name)] for name in result.attributes]),
            ".",
        ]
    if result.untested:
        sentence.append(
            f" Not tested: {format_count(result.untested, 'action')} with under {MIN_USERS} "
            f"users, or beyond the {MAX_ACTIONS} commonest. Grouping actions brings them in."
        )
    return sentence
