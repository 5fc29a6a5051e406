"""The data types that make up a view."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from lshp_core.analysis.executor import ResultPendingError
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Sentence

if TYPE_CHECKING:
    import plotly.graph_objects as go


class Chart(NamedTuple):
    """A lazily plotted figure, with the table that it is plotted from."""

    plot: Callable[..., go.Figure]
    arguments: tuple[Any, ...]
    data: pd.DataFrame

    @property
    def figure(self) -> go.Figure:
        return self.plot(*self.arguments)


def make_chart(plot: Callable[..., go.Figure], data: pd.DataFrame, *arguments: Any) -> Chart:
    """Return a chart that is plotted by `plot(data, *arguments)`."""
    return Chart(plot, (data, *arguments), data)


class Notice(NamedTuple):
    """A data quality warning or note about the log."""

    code: str
    text: str
    remedy: dict[str, Any] | None = None  # the `ReadSettings` changes that would resolve it


class Finding(NamedTuple):
    heading: str
    sentence: Sentence
    # Approximately the share of users affected, discounted if the finding is not actionable.
    impact: float = 0
    chart: Chart | None = None
    topic: str = "influence"  # the id of the feature that shows its details
    recipe_changes: dict[str, Any] | None = None  # the edits that select it on that feature's page


@dataclass(kw_only=True)
class View:
    """The text, charts and tables of one analysis question.

    Names from the log appear only in a `Name`, a table or a chart.
    """

    title: str
    text: dict[str, Sentence] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    # The errors that explain any missing parts.
    lacks: list[InputError | ResultPendingError] = field(default_factory=list)
    warning_keys: tuple[str, ...] = ()  # the keys of `text` that are warnings
    shown_tables: tuple[str, ...] = ()  # the keys of `tables` that a report prints
    source: str | None = None  # the id of the view that its pins refer to
    code_columns: tuple[str, ...] = ()  # as in its `ViewSpec`
    notes: dict[str, str] = field(default_factory=dict)  # for the workbook's first sheet
    # For pins: a stable identifier for each chart whose key is only its rank.
    subjects: dict[str, str] = field(default_factory=dict)
    # For pins: the recipe changes that make this view's default selections explicit.
    resolved_options: dict[str, Any] = field(default_factory=dict)

    @contextmanager
    def suppress_part_errors(self) -> Iterator[None]:
        """Record an `InputError` or `ResultPendingError` in `lacks` instead of raising it."""
        try:
            yield
        except (InputError, ResultPendingError) as error:
            self.lacks.append(error.with_traceback(None))
