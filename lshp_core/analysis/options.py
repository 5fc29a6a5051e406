"""The option groups of a recipe, one per feature. None selects the default."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from lshp_core.embeddings.settings import DEFAULT_CUTOFF_EVENTS, MAX_GROUPS, METHODS, EmbedSettings
from lshp_core.evaluation.settings import DEFAULT_GIVEN, METRICS, NETWORK_SIZES, SPLITS, as_percent
from lshp_core.paths.flows import START
from lshp_core.paths.funnels import parse_window
from lshp_core.paths.periods import PERIODS
from lshp_core.paths.steps import Step
from lshp_core.reading.times.timestamps import parse_time_setting
from lshp_core.runtime.errors import InputError

MAX_SHOWN_ACTIONS = 100
MAX_CUTOFF_EVENTS = 10_000
STRONGEST, FREQUENT, AROUND, PICKED = SELECTIONS = ("strongest", "frequent", "around", "picked")
BY_ATTRIBUTE, BY_DATE, BY_SEGMENTS, BY_SELECTION = GROUPINGS = (
    "attribute",
    "date",
    "segments",
    "selection",
)
PLUS, HAWKES = MODELS = ("lshp+", "lshp")
TEST_FILE = "file"
COLOUR_MODES = ("group", "activity", "action", "base", "same-session", "habit", "attribute")
MAX_FLOW_STEPS = 12
MAX_FLOW_WIDTH = 30
ALL_SEGMENTS = "(segments)"
FORECAST_QUESTIONS = ("user", "everyone", "slipping", "totals", "what-if")


def define_restricted_field(allowed: Collection[Any], default: Any = None) -> Any:
    """Return a dataclass field whose value must be `default` or in `allowed`."""
    return field(default=default, metadata={"allowed": allowed})


@dataclass(frozen=True)
class Options:
    """Base class that converts lists to tuples, for hashing, and validates restricted fields."""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            allowed = option.metadata.get("allowed")
            if isinstance(value, list):
                object.__setattr__(self, option.name, tuple(value))
            if allowed is not None and value != option.default and value not in allowed:
                expected = (
                    f"from {allowed[0]:,} to {allowed[-1]:,}"
                    if isinstance(allowed, range)
                    else " or ".join(allowed)
                )
                raise InputError(f"The {option.name} must be {expected}; got {value!r}.")


@dataclass(frozen=True)
class InfluenceOptions(Options):
    selection: str = define_restricted_field(SELECTIONS, STRONGEST)
    n_actions: int = define_restricted_field(range(2, MAX_SHOWN_ACTIONS + 1), 20)
    picked: tuple[str, ...] | None = None
    action: str | None = None  # the focused action
    unit: str = define_restricted_field(("per_occurrence", "events", "A"), "per_occurrence")
    as_network: bool = False
    hides_unproven: bool = False
    groups_related: bool = True
    shows_repeats: bool = True
    search: str = ""


@dataclass(frozen=True)
class GroupOptions(Options):
    """If there is no second value or segment, the first is compared with all other users."""

    by: str | None = define_restricted_field(GROUPINGS)
    attribute: str | None = None
    first: str | None = None
    second: str | None = None
    date: str | None = None
    first_segment: str | None = None
    second_segment: str | None = None


@dataclass(frozen=True)
class JourneyOptions(Options):
    model: str = define_restricted_field(MODELS, HAWKES)
    page: int = define_restricted_field(range(1, 10**9), 1)
    event: int | None = None  # an index into the user's history


@dataclass(frozen=True)
class FlowOptions(Options):
    anchor: str = START  # or "(exit)", or an action
    side: str = define_restricted_field(("before", "both", "after"), "after")
    n_steps: int = define_restricted_field(range(1, MAX_FLOW_STEPS + 1), 4)
    width: int = define_restricted_field(range(1, MAX_FLOW_WIDTH + 1), 6)
    collapses_repeats: bool = False
    branch: tuple[tuple[int, str], ...] = ()  # (step, action) pairs that a session must match


@dataclass(frozen=True)
class FunnelOptions(Options):
    steps: tuple[Step, ...] | None = None
    within: str | None = None  # a duration, or "session" for one session
    same: str | None = None  # a property that must be equal across an attempt's events
    since: str | None = None  # with `until`, the date range in which an attempt may start
    until: str | None = None
    by: str | None = None  # an attribute, or ALL_SEGMENTS
    focus: int | None = None  # the 1-based step whose preceding drop-offs are described

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.within is not None:
            parse_window(self.within)
        for name in ("since", "until"):
            if (value := getattr(self, name)) is not None:
                parse_time_setting(value, None, "A funnel's date")
                text = str(pd.Timestamp(value))
                if ":" not in str(value):
                    text = text.removesuffix(" 00:00:00")
                object.__setattr__(self, name, text)


@dataclass(frozen=True)
class RetentionOptions(Options):
    period: str | None = define_restricted_field(PERIODS)
    action: str | None = None  # the action that counts as a return; by default any event
    by: str | None = None


@dataclass(frozen=True)
class GoalOptions(Options):
    within: str | None = None  # the window; for a label, how much of each history is used
    value: str | None = None  # the property that contains a conversion's value
    question: str = define_restricted_field(("drivers", "credit", "prospects"), "drivers")
    channel: str | None = None  # a property to attribute conversions to, instead of the actions
    of_value: bool = False  # whether attribution is plotted as shares of the value
    # The size of the segment of users who are most likely to convert.
    n_likeliest: int = define_restricted_field(range(1, 10**7), 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.within is not None:
            parse_window(self.within)


@dataclass(frozen=True)
class ChangeOptions(Options):
    period: str | None = None  # an integer number of days; by default a week
    at: str | None = None  # compare before and after this date, instead of the last period

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at is not None:
            parse_time_setting(self.at, None, "The date")
            object.__setattr__(self, "at", f"{pd.Timestamp(self.at):%Y-%m-%d}")


@dataclass(frozen=True)
class ForecastOptions(Options):
    model: str = define_restricted_field(MODELS, PLUS)
    question: str = define_restricted_field(FORECAST_QUESTIONS, "user")
    what_if: tuple[str, ...] | None = None
    total_days: int = define_restricted_field(range(1, 8, 6), 7)  # the period of forecast totals


@dataclass(frozen=True)
class ComparisonOptions(Options):
    split: str | None = define_restricted_field((*SPLITS, TEST_FILE))
    metric: str = define_restricted_field(METRICS, "map")
    given: float = DEFAULT_GIVEN
    time_known: bool = True
    return_days: float | None = None
    with_networks: bool = False
    network_size: str = define_restricted_field(NETWORK_SIZES, "laptop")

    def __post_init__(self) -> None:
        super().__post_init__()
        as_percent(self.given)


@dataclass(frozen=True)
class MapOptions(Options):
    vectors: EmbedSettings = field(default_factory=EmbedSettings)
    method: str = define_restricted_field(METHODS, "pv-dm")
    n_groups: int | None = define_restricted_field(range(2, MAX_GROUPS + 1))
    colour: str = define_restricted_field(COLOUR_MODES, "group")
    attribute: str | None = None  # the attribute to colour by
    action: str | None = None
    sought: str | None = None  # a user to highlight, with their nearest neighbours
    selection: tuple[str, ...] = ()  # the user ids in the lasso selection


@dataclass(frozen=True)
class ExperimentOptions(Options):
    target: str | None = define_restricted_field(("labels", "later"))
    labels: tuple[str, ...] | None = None
    action: str | None = None
    cut: int = define_restricted_field(range(1, MAX_CUTOFF_EVENTS + 1), DEFAULT_CUTOFF_EVENTS)
    is_wanted: bool = False


@dataclass(frozen=True)
class Pin(Options):
    """A chart that is pinned to the report."""

    view: str
    chart: str
    choices: str = "{}"  # the recipe fields that the chart was plotted with, as JSON
    note: str = ""
    subject: str = ""  # identifies the chart's content, if `chart` is only a rank


@dataclass(frozen=True)
class ReportOptions(Options):
    """A section whose flag is None has not been viewed yet, and is omitted."""

    summary: str = ""
    pins: tuple[Pin, ...] = ()
    with_ids: bool = False
    groups: bool | None = None
    comparison: bool | None = None
    forecasts: bool | None = None
