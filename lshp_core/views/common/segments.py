"""The size, naming and removal of segments."""

import contextlib
from functools import partial
from itertools import count
from typing import Any

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.recipe import Recipe
from lshp_core.events.segment_parser import parse_segment
from lshp_core.events.segments import Condition
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import format_count, format_percent
from lshp_core.views.view import View


def build_segment_size_view(analysis: Analysis, conditions: tuple[Condition, ...]) -> View:
    log = analysis.get_result(shared_tasks.build_full_events_task)
    is_member = analysis.get_result(
        partial(shared_tasks.build_member_mask_task, conditions=conditions)
    )
    events = log.events_per_user[is_member].sum()
    text = (
        f"{is_member.sum():,} of {format_count(len(log.users), 'user')} "
        f"({format_percent(is_member.mean())}), with {events:,} of "
        f"{format_count(len(log), 'event')}."
    )
    return View(title="The segment", text={"size": [text]})


def make_unique_name(recipe: Recipe, name: str) -> str:
    """Return `name`, with a numeric suffix if a segment of `recipe` already uses it."""
    used_names = {segment.name.casefold() for segment in recipe.segments}
    candidates = (name.strip() + (f" ({number})" if number > 1 else "") for number in count(1))
    return next(candidate for candidate in candidates if candidate.casefold() not in used_names)


def build_removal_changes(recipe: Recipe, name: str) -> dict[str, Any]:
    """Return the recipe changes that remove segment `name` and clear every reference to it."""
    remaining = tuple(segment for segment in recipe.segments if segment.name != name)

    def filter_reference(text: str | None) -> str | None:
        with contextlib.suppress(InputError):
            if (
                text
                and parse_segment(text, remaining) == parse_segment(text, recipe.segments)
                and text != name
            ):
                return text
        return None

    sides = {
        side: filter_reference(getattr(recipe.groups, side))
        for side in ("first_segment", "second_segment")
    }
    return {"segments": remaining, "segment": filter_reference(recipe.segment), "groups": sides}
