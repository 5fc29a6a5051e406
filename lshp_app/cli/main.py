"""The entry point of `lshp`, and the registration of its commands."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from lshp_app.cli import comparison, embedding, forecasts, goals, logs, models, paths, report, serve
from lshp_core.runtime.errors import OUT_OF_MEMORY, InputError

_GC_THRESHOLD = 1_000_000
_COMMANDS = {
    "app": serve.run_app,
    "inspect": logs.run_inspect,
    "fit": models.run_fit,
    "links": models.run_links,
    "funnel": paths.run_funnel,
    "flow": paths.run_flow,
    "retention": paths.run_retention,
    "changes": paths.run_changes,
    "drivers": goals.run_drivers,
    "credit": goals.run_credit,
    "predict": forecasts.run_predict,
    "compare": comparison.run_compare,
    "embed": embedding.run_embed,
    "report": report.run_report,
    "simulate": logs.run_simulate,
}

cli = typer.Typer(
    help="What users do next, and why. Start with: lshp app",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in _COMMANDS.items():
    cli.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"lshp {version('lshp')}")
        raise typer.Exit


@cli.callback()
def _declare_global_options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    pass


def _format_flag(setting: str, value: str | None) -> str:
    return f"--{setting.replace('_', '-')}" + ("" if value is None else f" {value}")


def main() -> None:
    # A Windows console or pipe may be unable to encode β, or names from the log.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Importing the libraries creates little garbage, but many objects for the collector to scan.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    run_command(sys.argv[1:])


def run_command(arguments: list[str]) -> None:
    """Run one command line, then raise `SystemExit` with its exit code."""
    try:
        cli(arguments, prog_name="lshp")
    except (InputError, MemoryError) as error:
        from lshp_app.cli.output import print_warning

        message = error.with_hint(_format_flag) if isinstance(error, InputError) else OUT_OF_MEMORY
        print_warning(f"Error: {message}")
        sys.exit(1)
