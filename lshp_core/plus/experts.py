"""The experts of LSHP+, called memories in the docs. Each scores actions on an arbitrary scale.

To add one, decorate a function of an `ExpertContext` with `register_expert`. The gate learns its
weight.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lshp_core.numerics.csr import CsrMatrix, from_padded_rows, rescale_entries
from lshp_core.plus import context_keys, window_kernels
from lshp_core.plus.count_tables import CATEGORY_TABLE, TABLE_KEY_FUNCTIONS, Statistics
from lshp_core.plus.reason_labels import (
    BACKTRACK,
    CATEGORY,
    HABIT,
    NEXT_STEP,
    RELATED,
    REPEAT,
    TRANSITION,
    TRENDING,
    USER_TRANSITION,
)
from lshp_core.prediction import history_scores
from lshp_core.prediction.queries import Queries
from lshp_core.prediction.transition_counts import ContextKeys


class ExpertContext:
    """Queries, and a cache of expert scores so that one expert can build on another."""

    def __init__(
        self, statistics: Statistics, queries: Queries, cache: dict[str, CsrMatrix] | None = None
    ) -> None:
        self.statistics = statistics
        self.queries = queries
        self.cache = cache or {}
        self.n_actions = len(queries.log.actions)
        self._stream_stops = statistics.stream.count_earlier_events(queries)

    def __getitem__(self, name: str) -> CsrMatrix:
        if name not in self.cache:
            self.cache[name] = EXPERTS[name].scorer(self)
        return self.cache[name]

    def with_query_times(self, queries: Queries) -> ExpertContext:
        """Return a context for the same histories, reusing the time-independent cached scores."""
        return ExpertContext(
            self.statistics,
            queries,
            {name: rows for name, rows in self.cache.items() if not EXPERTS[name].uses_time},
        )

    def score_successors(self, table: str, keys: ContextKeys | None = None) -> CsrMatrix:
        return self.statistics.tables[table].compute_scores(
            keys or TABLE_KEY_FUNCTIONS[table](self.queries), self.n_actions
        )

    def score_trend(self, window: int) -> CsrMatrix:
        """Score the actions of the last `window` training events before `now`."""
        return self.statistics.stream.compute_trend_scores(self.queries, self._stream_stops, window)

    def exclude_seen_actions(self, rows: CsrMatrix) -> CsrMatrix:
        return rescale_entries(rows, self["most_done"], -1.0, 1.0, self.n_actions)


class Expert(NamedTuple):
    reason: str | None
    scorer: Callable[[ExpertContext], CsrMatrix]
    uses_time: bool


EXPERTS: dict[str, Expert] = {}
Scorer = Callable[[ExpertContext], CsrMatrix]


def register_expert(
    expert_id: str, reason: str | None, uses_time: bool = False
) -> Callable[[Scorer], Scorer]:
    """Return a decorator that registers a scorer under `expert_id`, which saved files store.

    An expert whose `reason` is None is only an input to other experts, and is not gated.
    """

    def decorator(scorer: Scorer) -> Scorer:
        EXPERTS[expert_id] = Expert(reason, scorer, uses_time)
        return scorer

    return decorator


@register_expert("last_again", REPEAT)
def score_last_again(context: ExpertContext) -> CsrMatrix:
    return from_padded_rows(*context_keys.get_recent_action_keys(context.queries, (1,)))


@register_expert("two_back", BACKTRACK)
def score_two_back(context: ExpertContext) -> CsrMatrix:
    return from_padded_rows(*context_keys.get_recent_action_keys(context.queries, (0, 1)))


@register_expert("most_done", HABIT)
def score_action_counts(context: ExpertContext) -> CsrMatrix:
    return history_scores.compute_count_scores(context.queries)


@register_expert("favourites", HABIT)
def score_favourites(context: ExpertContext) -> CsrMatrix:
    """Score decayed counts weighted by each action's repeat rate, like LSHP's habit term."""
    stickiness = context.statistics.stickiness
    weights = np.append(stickiness, np.full(context.n_actions - len(stickiness), stickiness.mean()))
    return history_scores.compute_count_scores(context.queries, decay=0.95).scale_columns(
        weights**2
    )


@register_expert("time_of_day", HABIT, uses_time=True)
def score_time_of_day(context: ExpertContext) -> CsrMatrix:
    return window_kernels.compute_time_of_day_scores(context.queries)


@register_expert("own_succession", USER_TRANSITION)
def score_user_transitions(context: ExpertContext) -> CsrMatrix:
    return window_kernels.compute_user_transition_scores(context.queries)


@register_expert("after_last", TRANSITION)
def score_after_last(context: ExpertContext) -> CsrMatrix:
    return context.score_successors("last")


@register_expert("after_last_two", TRANSITION)
def score_after_last_two(context: ExpertContext) -> CsrMatrix:
    return context.score_successors("last two")


@register_expert("after_last_and_gap", TRANSITION, uses_time=True)
def score_after_last_and_gap(context: ExpertContext) -> CsrMatrix:
    return context.score_successors("last and gap")


@register_expert("after_last_and_run", TRANSITION)
def score_after_last_and_run(context: ExpertContext) -> CsrMatrix:
    return context.score_successors("last and run")


@register_expert("after_category", CATEGORY)
def score_after_category(context: ExpertContext) -> CsrMatrix:
    categories = context.statistics.get_categories(context.queries.log)
    return context.score_successors(
        CATEGORY_TABLE, context_keys.get_category_keys(context.queries, categories)
    )


@register_expert("near_recent", None)
def score_near_recent(context: ExpertContext) -> CsrMatrix:
    return context.score_successors(
        "nearby", context_keys.get_recent_action_keys(context.queries, (1, 0.6, 0.4, 0.3))
    )


@register_expert("new_near_recent", RELATED)
def score_new_near_recent(context: ExpertContext) -> CsrMatrix:
    return context.exclude_seen_actions(context["near_recent"])


@register_expert("next_new", NEXT_STEP)
def score_next_new(context: ExpertContext) -> CsrMatrix:
    return context.exclude_seen_actions(context.score_successors("last new"))


@register_expert("trend_now", TRENDING, uses_time=True)
def score_short_trend(context: ExpertContext) -> CsrMatrix:
    return context.score_trend(20)


@register_expert("trend", None, uses_time=True)
def score_long_trend(context: ExpertContext) -> CsrMatrix:
    return context.score_trend(200)


@register_expert("trending_near_recent", TRENDING, uses_time=True)
def score_trending_near_recent(context: ExpertContext) -> CsrMatrix:
    return rescale_entries(
        context["new_near_recent"], context["trend"], 1.0, 0.02, context.n_actions
    )


GATED_EXPERTS = [name for name, expert in EXPERTS.items() if expert.reason]
