"""The `lshp app` command, which serves the dashboard."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from lshp_app.cli.input_loading import LogOptions
from lshp_app.cli.options import parse_location, parse_log_options, with_options
from lshp_app.paths import RESOURCE_ROOT
from lshp_core.runtime.files import expand_path

_WILDCARD_ADDRESSES = ("0.0.0.0", "::", "")


@with_options(options=parse_log_options)
def run_app(
    options: LogOptions,
    files: Annotated[
        list[Any] | None,
        typer.Argument(metavar="[FILE]...", parser=parse_location, help="A log to open."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 8501.")
    ] = None,
    address: Annotated[str, typer.Option(help="The interface to listen on.")] = "127.0.0.1",
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = True,
    keep_nothing: Annotated[
        bool,
        typer.Option("--keep-nothing", help="Write no log or analysis to this computer's disk."),
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name, such as a proxy's, to serve. Repeatable."),
    ] = None,
) -> None:
    """Open the dashboard."""
    from lshp_app import streamlit_internals
    from lshp_app.server import workspace_registry

    if keep_nothing:
        os.environ["LSHP_KEEP_DAYS"] = "0"
    if allow_host:
        hosts = [os.environ.get("LSHP_ALLOWED_HOSTS", ""), *allow_host]
        os.environ["LSHP_ALLOWED_HOSTS"] = ",".join(hosts)
    if files:
        for file in files:
            if isinstance(file, Path):
                expand_path(file)  # Raises InputError if the path matches no file.
        workspace_registry.STARTUP_ANALYSES.append(options.open(files))
    # Without browser.serverAddress, Streamlit queries an external host for this machine's IP.
    display_address = "localhost" if address in _WILDCARD_ADDRESSES else address
    flags = [f"--server.address={address}", f"--browser.serverAddress={display_address}"]
    flags += [f"--server.port={port}"] if port else []
    flags += [] if browser else ["--server.headless=true"]
    streamlit_internals.run_server(str(RESOURCE_ROOT / "app.py"), flags)
