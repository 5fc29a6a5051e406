"""The `lshp embed` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from lshp_app.cli.input_loading import LogOptions, load_log
from lshp_app.cli.options import JsonOption, LogsArgument, parse_log_options, with_options
from lshp_core.embeddings.settings import (
    DEFAULT_CUTOFF_EVENTS,
    MAX_GROUPS,
    METHODS,
    POSTER_SETTINGS,
)
from lshp_core.runtime.files import check_output


def _build_option(help_text: str) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Vectors")


def parse_embedding_options(
    size: Annotated[int | None, _build_option("Dimensions; by default to suit the log.")] = None,
    window: Annotated[int | None, _build_option("Actions looked back at.")] = None,
    negatives: Annotated[int | None, _build_option("Negative samples.")] = None,
    epochs: Annotated[int | None, _build_option("By default to suit the log.")] = None,
    threads: Annotated[
        int | None, _build_option("More than one is faster, but not repeatable.")
    ] = None,
    seed: Annotated[int | None, _build_option("For everything that is drawn at random.")] = None,
    poster: Annotated[bool, _build_option("Start from the poster's values.")] = False,
) -> dict[str, Any]:
    """Return the options that were given, on top of `POSTER_SETTINGS` if `poster` is set."""
    overrides = {
        name: value for name, value in locals().items() if value is not None and name != "poster"
    }
    return vars(replace(POSTER_SETTINGS, **overrides)) if poster else overrides


@with_options(options=parse_log_options, embedding_options=parse_embedding_options)
def run_embed(
    files: LogsArgument,
    options: LogOptions,
    embedding_options: dict[str, Any],
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="To predict; by default all of --labels."),
    ] = None,
    later: Annotated[
        str | None, typer.Option(metavar="ACTION", help="Predict who does this after the cut.")
    ] = None,
    cut: Annotated[
        int | None,
        typer.Option(
            help="With --later: the events of each user to learn from; "
            f"{DEFAULT_CUTOFF_EVENTS} by default."
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            help=f"For the groups and the file: {', '.join(METHODS)}; by default the first."
        ),
    ] = None,
    groups: Annotated[
        int | None, typer.Option(min=2, max=MAX_GROUPS, help="By default chosen from the vectors.")
    ] = None,
    output_file: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE.csv", help="Write groups, places and vectors."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn users into vectors, find groups, and see how well they predict labels."""
    from lshp_app.cli import output
    from lshp_core.embeddings.user_map import warm_up_umap
    from lshp_core.export.tables import write_table
    from lshp_core.views.user_map import experiment_views, map_views

    if output_file:
        check_output(output_file, [*files, *options.files])
    map_overrides = {"vectors": embedding_options, "method": method, "n_groups": groups}
    with output.show_progress_bar() as progress:
        analysis = options.open(
            files,
            progress,
            map={name: value for name, value in map_overrides.items() if value is not None},
        )
        analysis = load_log(analysis if cut is None else analysis.edit(experiment={"cut": cut}))
        log = analysis.log
        file_labels = log.origin and log.origin.user_labels
        if later:
            analysis = analysis.edit(
                experiment={"target": "later", "action": later, "is_wanted": True}
            )
        elif label or (file_labels is not None and not analysis.recipe.experiment.is_wanted):
            columns = label or list(file_labels)  # type: ignore[arg-type]
            analysis = analysis.edit(
                experiment={"target": "labels", "labels": columns, "is_wanted": True}
            )
        if output_file:
            warm_up_umap()
        user_map = analysis.get_result(map_views.build_map_task)
        result = (
            analysis.get_result(experiment_views.build_experiment_task)
            if analysis.recipe.experiment.is_wanted
            else None
        )
        if output_file:
            x, y = analysis.get_result(map_views.build_layout_task).T
            vectors = analysis.get_result(map_views.build_vectors_task).to_frame(
                analysis.recipe.map.method
            )
            table = user_map.users().assign(x=x, y=y).join(vectors, on="user")
            write_table(output_file, table)

    group_sizes = (
        user_map.users().groupby("group").size()[user_map.group_names].rename("users").reset_index()
    )
    for note in filter(None, [user_map.note, *(result.notes if result else ())]):
        output.print_warning(f"Note: {note}")
    if as_json:
        payload = {"users": len(log.users), "has_kinds": user_map.has_kinds, "auc": {}}
        payload["groups"] = group_sizes.to_dict("records")
        if result:
            payload |= {
                "label": result.wide().columns[0],
                "auc": result.wide().iloc[:, 0].to_dict(),
                "verdicts": result.verdicts,
            }
            payload |= {
                "table": result.table.to_dict("records"),
                "curve": result.curve.to_dict("records"),
            }
        output.print_json(payload)
        return
    output.print_table("Groups", group_sizes)
    if result:
        output.print_table("AUC", result.wide().reset_index())
        output.print_fields(result.verdicts)
