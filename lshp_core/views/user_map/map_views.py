"""Views of the user map and its groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lshp_core.analysis import embedding_tasks, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.embeddings.clustering import GroupCard
from lshp_core.embeddings.negative_sampling import Vectors
from lshp_core.embeddings.representations import UserVectors
from lshp_core.embeddings.settings import METHODS, EmbedSettings
from lshp_core.embeddings.user_map import MAX_UMAP_USERS, MIN_UMAP_USERS, UserMap
from lshp_core.events.column_ops import sample_indices
from lshp_core.hawkes.attribution import CAUSES
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray
from lshp_core.text.rich_text import Name, format_percent
from lshp_core.views.common import name_resolution, theme
from lshp_core.views.journeys import journey_views
from lshp_core.views.registry import register_resolver, register_view
from lshp_core.views.user_map.charts import PALETTE, group_rows_by_trace, plot_user_map
from lshp_core.views.view import Chart, View

# The number of points that render quickly without WebGL, which some browsers lack.
MAX_PLOTTED_USERS = 10_000
_MIN_DISTINCT_LIFT = 2
_CAUSE_LABELS = dict(
    zip(CAUSES, ("not explained", "put down to the same session", "habit"), strict=True)
)


class GroupSummary(NamedTuple):
    """A set of users and their distinguishing actions and attributes."""

    title: str
    colour: str
    card: GroupCard
    users: pd.DataFrame
    typical_user: str


@dataclass(kw_only=True)
class UserMapView(View):
    groups: list[GroupSummary]  # empty if all users form one group
    selection: GroupSummary | None


def build_map_task(analysis: Analysis) -> Task[UserMap]:
    attributes = shared_tasks.build_user_attributes_task(analysis)
    return embedding_tasks.build_map_task(
        shared_tasks.build_events_task(analysis), attributes, analysis.recipe.map
    )


def build_vectors_task(analysis: Analysis) -> Task[UserVectors]:
    return embedding_tasks.build_vectors_task(
        shared_tasks.build_events_task(analysis), analysis.recipe.map
    )


def build_layout_task(analysis: Analysis) -> Task[Vectors]:
    return embedding_tasks.build_layout_task(
        shared_tasks.build_events_task(analysis), analysis.recipe.map
    )


def resolve_embed_settings(analysis: Analysis) -> EmbedSettings:
    log = analysis.get_result(shared_tasks.build_events_task)
    return analysis.recipe.map.vectors.suited_to(len(log), len(log.actions))


def resolve_colour_action(analysis: Analysis) -> str:
    return name_resolution.map_action_to_group(
        analysis, analysis.recipe.map.action or name_resolution.list_actions(analysis)[0]
    )


@register_view("user_map.user_map", is_pinnable=False)
def build_user_map_view(analysis: Analysis) -> UserMapView:
    with analysis.executor.prefetch_result(analysis, build_layout_task):
        user_map = analysis.get_result(build_map_task)
        options = analysis.recipe.map
    view = UserMapView(title="The user map", groups=[], selection=None, source="user_map.anonymous")
    coordinates = user_map.preview
    highlighted: IntArray = np.empty(0, np.int64)
    with view.suppress_part_errors():
        coordinates = analysis.get_result(build_layout_task, in_background=True)
    all_users = user_map.users().assign(x=coordinates[:, 0], y=coordinates[:, 1])
    colour = all_users["group"]
    with view.suppress_part_errors():
        colour = _get_colour_values(analysis, user_map, all_users)
    if options.sought is not None:
        with view.suppress_part_errors():
            highlighted = _add_neighbours(
                view, user_map, name_resolution.validate_user(analysis, options.sought)
            )
    is_selected = user_map.log.users.isin(options.selection)
    plotted = np.union1d(sample_indices(len(all_users), MAX_PLOTTED_USERS), highlighted)
    arguments = (
        all_users.iloc[plotted],
        colour.iloc[plotted],
        np.searchsorted(plotted, highlighted),
        is_selected[plotted],
    )
    view.charts["user-map"] = Chart(
        plot_user_map, arguments, all_users.assign(**{str(colour.name): colour})
    )
    is_umap = coordinates is not user_map.preview and len(all_users) >= MIN_UMAP_USERS
    method = (
        f"{'UMAP' if is_umap else 'The first two principal components'} of "
        f"{METHODS[options.method]} vectors: each dot is a user, and users who did the same "
        "things lie close."
    )
    if not user_map.has_kinds:
        method += " Clumps may be chance."
    if len(all_users) > MAX_UMAP_USERS:
        method += (
            f" UMAP places a random {MAX_UMAP_USERS:,} users, and the rest go beside their nearest."
        )
    if len(plotted) < len(all_users):
        method += f" A random {len(plotted):,} of the {len(all_users):,} are drawn."
    view.text["how"] = [method]

    def summarise_group(
        title: str, group_colour: str, card: GroupCard, codes: IntArray
    ) -> GroupSummary:
        return GroupSummary(
            title, group_colour, card, all_users.iloc[codes], user_map.typical_user(codes)
        )

    if len(codes := np.flatnonzero(is_selected)):
        card = user_map.describer.build_card(codes)
        view.selection = summarise_group(f"Your selection: {card.name}", theme.RED, card, codes)
    for group, card in enumerate(user_map.cards if len(user_map.cards) > 1 else ()):
        group_colour = PALETTE[group] if group < len(PALETTE) else theme.GREY
        view.groups.append(
            summarise_group(
                user_map.group_names[group],
                group_colour,
                card,
                np.flatnonzero(user_map.groups == group),
            )
        )
    if (
        user_map.note
        or np.median([card.actions["lift"][0] for card in user_map.cards]) < _MIN_DISTINCT_LIFT
    ):
        hint = (
            " PV-DM sees only what the last actions do not explain, so where all follow one path, "
            "try Skip-gram or Freq."
        )
        warning = user_map.note or "These groups differ little in what they do."
        view.text["weak"] = [warning + hint if options.method == "pv-dm" else warning]
    return view


@register_view("user_map.anonymous", options=("map",), code_columns=("users", "share"))
def build_anonymous_map_view(analysis: Analysis) -> View:
    """Return the map and its groups, with no user named or highlighted."""
    full_view = build_user_map_view(analysis.edit(map={"sought": None}))
    plot, (points, *other_arguments), _ = full_view.charts["user-map"]
    points = points[["x", "y", "group"]].assign(user="")
    groups = [
        (
            group.title,
            f"{group.card.users:,}",
            format_percent(group.card.share),
            ", ".join(group.card.actions.iloc[:3, 0]),
        )
        for group in full_view.groups
    ]
    return View(
        title=full_view.title,
        text=full_view.text,
        charts={"user-map": Chart(plot, (points, *other_arguments), points)},
        tables={"groups": pd.DataFrame(groups, columns=["group", "users", "share", "typical"])},
        shown_tables=("groups",) if groups else (),
        lacks=full_view.lacks,
    )


def find_users_at_points(view: UserMapView, points: Iterable[tuple[int, int]]) -> tuple[str, ...]:
    """Return the users at `points`, each a trace index and a point index within that trace.

    A user who is not plotted is included if their nearest plotted user is selected.
    """
    plotted, colour, *_ = view.charts["user-map"].arguments
    all_users = view.charts["user-map"].data
    traces = [rows for _, rows in group_rows_by_trace(colour)]
    rows = [traces[trace][point] for trace, point in points if trace < len(traces)]
    nearest = KDTree(plotted[["x", "y"]]).query(all_users[["x", "y"]])[1]
    nearest[plotted.index] = np.arange(len(plotted))
    return tuple(all_users["user"][np.isin(nearest, rows)])


def find_group_members(analysis: Analysis) -> dict[str, tuple[str, ...]]:
    """Return users by group name, or {} if the map is not computed or has only one group."""
    user_map = analysis.find_result(build_map_task)
    if user_map is None or len(user_map.cards) < 2:
        return {}
    return {
        name: tuple(user_map.log.users[user_map.groups == group])
        for group, name in enumerate(user_map.group_names)
    }


def _add_neighbours(view: UserMapView, user_map: UserMap, user: str) -> IntArray:
    """Add the neighbours of `user` to `view`, and return the user's code followed by theirs."""
    similar = user_map.neighbours(user)
    view.tables["similar-users"] = similar.assign(similar_to=user)
    group = user_map.group_names[user_map.groups[user_map.log.get_user_code(user)]]
    view.text["similar"] = ["The users most like ", Name(user), ", who is in group ", Name(group)]
    return user_map.log.users.get_indexer([user, *similar["user"]])


def _get_colour_values(analysis: Analysis, user_map: UserMap, all_users: pd.DataFrame) -> pd.Series:
    log = user_map.log
    options = analysis.recipe.map
    if options.colour in CAUSES:
        return analysis.get_result(journey_views.build_user_shares_task)[options.colour].rename(
            f"Share that is {_CAUSE_LABELS[options.colour]}"
        )
    if options.colour == "action":
        action = name_resolution.validate_action(analysis, resolve_colour_action(analysis))
        counts = log.counts[:, [log.actions.get_loc(action)]].toarray().ravel()
        return pd.Series(counts, name=f"Times done: {action}")
    if options.colour == "attribute":
        if options.attribute not in user_map.attributes:
            raise InputError(f"Users have no attribute “{options.attribute}”.")
        values = (
            user_map.attributes[options.attribute]
            .reset_index(drop=True)
            .rename(f"Label: {options.attribute}")
        )
        numbers = pd.to_numeric(values, errors="coerce").astype(float)
        is_continuous = numbers.nunique() > len(PALETTE) and numbers.count() == values.count()
        return numbers if is_continuous else values
    return all_users["events" if options.colour == "activity" else "group"]


@register_resolver("map")
def _resolve_options(analysis: Analysis) -> dict[str, object]:
    return {"action": resolve_colour_action(analysis)}
