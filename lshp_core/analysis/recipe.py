"""`Recipe`: all options of an analysis, and their JSON form."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from datetime import timedelta
from typing import Any, ClassVar, Self

import numpy as np

from lshp_core.analysis import options
from lshp_core.events.segment_parser import parse_segment
from lshp_core.events.segments import Segment
from lshp_core.hawkes.settings import FitSettings
from lshp_core.reading.settings import ReadSettings
from lshp_core.runtime.errors import InputError


@dataclass(frozen=True)
class Recipe(options.Options):
    """All options of an analysis. Users and actions are named, so it applies to other exports too.

    Args:
        title: By default the log's name.
        reading: The settings for reading and cleaning the log.
        model: β, η and the solver.
        intervals: Whether to compute 95% intervals for links.
        segments: The named segments.
        segment: The applied segment, as a name or as conditions; None for all users.
        group_by: Group actions by an attribute such as "category", by URL "folder" or by event
            "type".
        goal: An action, a pattern or a set, as for a funnel step; "comes back"; or a user label.
            By default an action or a label with a typical goal name, or else "comes back".
        goal_options: The goal's window and value, and the question that is shown.
        user: The user whose journey and forecast are shown.
        influence: The selection and display of links.
        paths: Which of "funnel", "flow" and "retention" is shown.
        funnel: The funnel's steps, window and date range.
        flow: The flow's anchor, size and selected branch.
        retention: The retention period, and the action that counts as a return.
        changes: The period or the date to compare.
        groups: The two groups to compare.
        journey: The part of a history to explain, and the model that explains it.
        forecast: The forecasting model, and the question that is shown.
        comparison: The split, metric and neural networks of the model comparison.
        map: The vectors, groups, colours and lasso selection of the user map.
        experiment: The labels to predict from the user vectors.
        report: The report's summary, pinned charts and optional sections.
    """

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}

    title: str | None = None
    reading: ReadSettings = field(default_factory=ReadSettings)
    model: FitSettings = field(default_factory=FitSettings)
    intervals: bool = False
    segments: tuple[Segment, ...] = ()
    segment: str | None = None
    group_by: str | None = None
    goal: str | tuple[str, ...] | None = None
    goal_options: options.GoalOptions = field(default_factory=options.GoalOptions)
    user: str | None = None
    influence: options.InfluenceOptions = field(default_factory=options.InfluenceOptions)
    paths: str = options.define_restricted_field(("funnel", "flow", "retention"), "funnel")
    funnel: options.FunnelOptions = field(default_factory=options.FunnelOptions)
    flow: options.FlowOptions = field(default_factory=options.FlowOptions)
    retention: options.RetentionOptions = field(default_factory=options.RetentionOptions)
    changes: options.ChangeOptions = field(default_factory=options.ChangeOptions)
    groups: options.GroupOptions = field(default_factory=options.GroupOptions)
    journey: options.JourneyOptions = field(default_factory=options.JourneyOptions)
    forecast: options.ForecastOptions = field(default_factory=options.ForecastOptions)
    comparison: options.ComparisonOptions = field(default_factory=options.ComparisonOptions)
    map: options.MapOptions = field(default_factory=options.MapOptions)
    experiment: options.ExperimentOptions = field(default_factory=options.ExperimentOptions)
    report: options.ReportOptions = field(default_factory=options.ReportOptions)

    def __post_init__(self) -> None:
        super().__post_init__()
        seen_names = set()
        for segment in self.segments:
            if segment.name.casefold() in seen_names:
                raise InputError(f"A segment named “{segment.name}” already exists.")
            seen_names.add(segment.name.casefold())
        for text in (self.segment, self.groups.first_segment, self.groups.second_segment):
            if text is not None:
                parse_segment(text, self.segments)

    @property
    def applied_segment(self) -> Segment | None:
        """The segment that all results are filtered to, or None for all users."""
        return None if self.segment is None else parse_segment(self.segment, self.segments)

    def edit(self, **changes: Any) -> Self:
        """Return a copy with some options changed.

        Args:
            changes: New values by name. A dict updates nested fields, as in `model={"eta": 5}`.

        Returns:
            A new recipe.
        """
        return _apply_changes(self, changes)

    def to_json(self) -> str:
        """Serialize the recipe.

        Returns:
            JSON that `from_json` accepts.
        """
        return dump_json(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Parse a recipe.

        Args:
            text: A JSON object of options. Omitted options take their defaults.

        Returns:
            The recipe.
        """
        import pydantic

        with translate_validation_error(
            lambda cause: InputError(f"The recipe cannot be read: {cause}.")
        ):
            return pydantic.TypeAdapter(cls).validate_json(text)


@contextmanager
def translate_validation_error(error: Callable[[str], Exception]) -> Iterator[None]:
    """Convert a pydantic ValidationError to `error(message)`, naming the first invalid field."""
    import pydantic

    try:
        yield
    except pydantic.ValidationError as validation_error:
        first_error = validation_error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        cause = first_error["msg"].removeprefix("Value error, ").rstrip(".")
        raise error(f"at {field_path}, {cause}" if field_path else cause) from None


def _apply_changes(current: Any, changes: Mapping[str, Any]) -> Any:
    """Return the dataclass `current` with `changes`, applying mappings to nested dataclasses."""
    option_names = [option.name for option in fields(current)]
    values = {}
    for name, value in changes.items():
        if name not in option_names:
            raise TypeError(
                f"There is no option {name!r}. The options are {', '.join(option_names)}."
            )
        old_value = getattr(current, name)
        values[name] = (
            _apply_changes(old_value, value)
            if is_dataclass(old_value) and isinstance(value, Mapping)
            else value
        )
    return replace(current, **values)


def dump_json(content: object) -> str:
    def to_json_value(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        return f"{value.total_seconds()}s" if isinstance(value, timedelta) else str(value)

    return json.dumps(content, indent=1, default=to_json_value)
