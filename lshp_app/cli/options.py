"""Option groups that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from lshp_app.cli.input_loading import LogOptions
from lshp_core.hawkes.settings import FitSettings
from lshp_core.reading.settings import NO_AUTOMATIC_CLEANING, ReadSettings
from lshp_core.runtime.connections import Connection, is_url
from lshp_core.runtime.errors import InputError


def parse_location(text: str) -> Path | Connection:
    return Connection(text) if is_url(text) else Path(text)


LogsArgument = Annotated[
    list[Any],  # The items are results of `parse_location`.
    typer.Argument(
        metavar="LOG...",
        parser=parse_location,
        help="The log: a file, its parts, a database's file or address, or a saved .lshp.",
    ),
]
IntervalsOption = Annotated[
    bool | None, typer.Option(help="Resample users for 95% intervals; by default as in the recipe.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, or on a local one."),
]
GoalOption = Annotated[
    str | None,
    typer.Option(
        "--goal",
        metavar="GOAL",
        help="An action, A|B or a pattern; 'comes back'; or a label of users.",
    ),
]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Write the table.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _build_option(panel: str, help_text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help_text, metavar=metavar, rich_help_panel=panel)


def parse_log_options(
    recipe: Annotated[
        Path | None,
        _build_option(
            "Recipe", "Apply the choices of a .lshp file, or of a recipe's JSON.", metavar="FILE"
        ),
    ] = None,
    segment: Annotated[
        str | None,
        _build_option(
            "Recipe", "Only these users: 'device = phone and did Purchase', or a segment's name."
        ),
    ] = None,
    group_by: Annotated[
        str | None,
        _build_option(
            "Recipe",
            "View actions by a column such as category, by URL folder, or by event type.",
            metavar="COLUMN|folder|type",
        ),
    ] = None,
    add: Annotated[
        list[Path] | None,
        _build_option(
            "Reading",
            "A later export of the same log. Rows that overlap count once. Repeatable.",
            metavar="FILE",
        ),
    ] = None,
    layout: Annotated[
        str | None,
        _build_option("Reading", "The tool that exported it, or none; by default recognised."),
    ] = None,
    kind: Annotated[
        str | None,
        _build_option("Reading", "events, web, cases or baskets; by default recognised."),
    ] = None,
    table: Annotated[str | None, _build_option("Reading", "A database's table or view.")] = None,
    query: Annotated[
        str | None, _build_option("Reading", "A SELECT on a database.", metavar="SQL")
    ] = None,
    user: Annotated[
        str | None, _build_option("Reading", "The user column.", metavar="COLUMN")
    ] = None,
    action: Annotated[
        list[str] | None,
        _build_option("Reading", "The action column; a+b joins two.", metavar="COLUMN"),
    ] = None,
    time: Annotated[
        list[str] | None,
        _build_option("Reading", "The time column, or date+time.", metavar="COLUMN"),
    ] = None,
    session: Annotated[
        str | None, _build_option("Reading", "Cut sessions by this column.", metavar="COLUMN")
    ] = None,
    time_format: Annotated[
        str | None,
        _build_option("Reading", "day-first, month-first, a unit, or a strptime pattern."),
    ] = None,
    year: Annotated[
        str | None, _build_option("Reading", "For dates without one: 2024, or 2023-2024.")
    ] = None,
    timezone: Annotated[str | None, _build_option("Reading", "Such as Europe/Paris.")] = None,
    session_gap: Annotated[
        str | None,
        _build_option("Reading", "The pause that ends a session: 30m (default), 2h, 1d."),
    ] = None,
    ties: Annotated[
        str | None,
        _build_option(
            "Reading", "Equal timestamps: keep, or row-order; by default as the source states."
        ),
    ] = None,
    end: Annotated[
        str | None,
        _build_option("Reading", "When the log stops, if after its last event.", metavar="DATE"),
    ] = None,
    encoding: Annotated[
        str | None, _build_option("Reading", "Such as cp1250; by default detected.")
    ] = None,
    separator: Annotated[
        str | None, _build_option("Reading", "The character between cells, or tab.")
    ] = None,
    sheet: Annotated[str | None, _build_option("Reading", "A workbook's sheet, or all.")] = None,
    labels: Annotated[
        Path | None, _build_option("Reading", "A file of labels by user id.", metavar="FILE")
    ] = None,
    names: Annotated[
        Path | None, _build_option("Reading", "A file of names by action id.", metavar="FILE")
    ] = None,
    labels_key: Annotated[
        str | None, _build_option("Reading", "The labels' column of ids.", metavar="COLUMN")
    ] = None,
    names_key: Annotated[
        str | None, _build_option("Reading", "The names' column of ids.", metavar="COLUMN")
    ] = None,
    property_types: Annotated[
        list[str] | None,
        _build_option(
            "Reading",
            "A column's type: text, decimal-point or decimal-comma. Repeatable.",
            metavar="COLUMN=TYPE",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        _build_option(
            "Cleaning", "Keep rows such as 'status = 200'. Repeatable.", metavar="FILTER"
        ),
    ] = None,
    drop_crawlers: Annotated[
        bool | None,
        _build_option(
            "Cleaning",
            "By their user agent, with HTTP libraries; by default only self-declared crawlers.",
            "--drop-crawlers/--keep-crawlers",
        ),
    ] = None,
    drop_failed: Annotated[
        bool, _build_option("Cleaning", "Requests with a status of 400 or more.", "--drop-failed")
    ] = False,
    drop_pings: Annotated[
        bool | None,
        _build_option(
            "Cleaning",
            "A tracker's pings, scrolls and identity calls; by default dropped.",
            "--drop-pings/--keep-pings",
        ),
    ] = None,
    drop_retries: Annotated[
        bool | None,
        _build_option(
            "Cleaning",
            "Rows that repeat an event's id; by default dropped.",
            "--drop-retries/--keep-retries",
        ),
    ] = None,
    since: Annotated[
        str | None, _build_option("Cleaning", "The first day to keep.", metavar="DATE")
    ] = None,
    until: Annotated[
        str | None, _build_option("Cleaning", "The last day to keep.", metavar="DATE")
    ] = None,
    clean_urls: Annotated[
        bool, _build_option("Cleaning", "Strip query strings and ids from URLs.", "--clean-urls")
    ] = False,
    exclude_actions: Annotated[
        list[str] | None,
        _build_option("Cleaning", "Repeatable; * is any text.", "--exclude-action", metavar="NAME"),
    ] = None,
    merge_actions: Annotated[
        list[str] | None,
        _build_option(
            "Cleaning", "Repeatable; * is any text.", "--merge-action", metavar="NAME=NEW"
        ),
    ] = None,
    exclude_users: Annotated[
        list[str] | None,
        _build_option("Cleaning", "Repeatable; * is any text.", "--exclude-user", metavar="ID"),
    ] = None,
    drop_duplicates: Annotated[
        bool,
        _build_option(
            "Cleaning", "Keep one of rows alike in user, action and time.", "--drop-duplicates"
        ),
    ] = False,
    fold_rare: Annotated[
        int | None,
        _build_option("Cleaning", "Fold actions with fewer events into one.", metavar="N"),
    ] = None,
    paper_filters: Annotated[
        bool,
        _build_option(
            "Cleaning", "5 events an action; 5 events and 2 sessions a user.", "--paper-filters"
        ),
    ] = False,
    keep_going: Annotated[
        bool, _build_option("Cleaning", "Go on when many rows cannot be used.", "--keep-going")
    ] = False,
) -> LogOptions:
    # A flag that has no negative form is False when it is omitted.
    overrides = {
        name: value
        for name, value in locals().items()
        if value is not None and (value is not False or name in NO_AUTOMATIC_CLEANING)
    }
    reading = {name: value for name, value in overrides.items() if name not in LogOptions._fields}
    if merge_actions:
        if any("=" not in merge for merge in merge_actions):
            raise InputError(
                "--merge-action takes NAME=NEW, as in --merge-action 'Video *=Videos'."
            )
        reading["merge_actions"] = [merge.rsplit("=", 1) for merge in merge_actions]
    ReadSettings(**reading)  # Validate before the slow imports.
    return LogOptions(reading, labels, names, recipe, segment, group_by, add or [])


def parse_model_options(
    beta_m: Annotated[
        str | None,
        _build_option(
            "Model", "Decay within a session, per 30 minutes; or auto.", metavar="NUMBER"
        ),
    ] = None,
    beta_s: Annotated[
        str | None,
        _build_option("Model", "Decay of habit, per 30 minutes; or auto.", metavar="NUMBER"),
    ] = None,
    eta: Annotated[
        str | None,
        _build_option("Model", "The penalty that hides weak links; or auto.", metavar="NUMBER"),
    ] = None,
    likelihood: Annotated[str | None, _build_option("Model", "exact (default), or paper.")] = None,
    solver: Annotated[str | None, _build_option("Model", "coordinate (default), or admm.")] = None,
    max_iterations: Annotated[int | None, _build_option("Model", "Stop the solver early.")] = None,
    seed: Annotated[
        int | None, _build_option("Model", "For everything that is drawn at random.")
    ] = None,
) -> dict[str, Any]:
    overrides = {name: value for name, value in locals().items() if value is not None}
    FitSettings(**overrides)
    return overrides


def with_options(
    **groups: Callable[..., Any],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that adds the parameters of the `groups` functions as options.

    The command receives each function's result as the argument named by its keyword.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        group_parameters = {
            name: inspect.signature(group).parameters for name, group in groups.items()
        }

        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            for name, parameters in group_parameters.items():
                arguments[name] = groups[name](**{key: arguments.pop(key) for key in parameters})
            command(**arguments)

        command_parameters = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.name not in groups
        ]
        all_parameters = command_parameters + [
            parameter
            for parameters in group_parameters.values()
            for parameter in parameters.values()
        ]
        keyword_only = [
            parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in all_parameters
        ]
        wrapper.__signature__ = inspect.Signature(keyword_only)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {
            parameter.name: parameter.annotation for parameter in all_parameters
        }
        return wrapper

    return decorate
