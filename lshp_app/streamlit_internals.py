"""All uses of Streamlit's private API. They are why requirements.txt bounds its version."""

from typing import Any

from streamlit import config, net_util, runtime
from streamlit.runtime.app_session import AppSession
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile
from streamlit.web import cli
from streamlit.web.server import server_util
from streamlit.web.server.starlette import starlette_websocket

from lshp_app.server.uploads import Upload

_create_scriptrunner = AppSession._create_scriptrunner


def run_server(script: str, flags: list[str]) -> None:
    cli.main(["run", script, *flags], prog_name="streamlit")


def get_server_url() -> str:
    return server_util.get_url(config.get_option("browser.serverAddress"))


def set_allowed_hosts(hosts: list[str]) -> None:
    config.set_option("server.allowedHosts", hosts)


def is_host_allowed(host: str | None) -> bool:
    return starlette_websocket.is_host_allowed(host)


def disable_ip_lookup() -> None:
    """Stop Streamlit from querying an external host for this machine's IP in origin checks."""
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]


def skip_overlapping_auto_reruns() -> None:
    """Patch Streamlit to skip a timer's rerun while a script runner is still active.

    A rerun that starts as a page run ends makes Streamlit drop that run's unsent messages. They
    include the page's next timer, so the page would never update again.
    """

    def create_scriptrunner(session: Any, rerun_data: Any) -> None:
        if not (rerun_data.is_auto_rerun and session._scriptrunner):
            _create_scriptrunner(session, rerun_data)

    AppSession._create_scriptrunner = create_scriptrunner  # type: ignore[method-assign, assignment]


def get_session_id() -> str:
    context = get_script_run_ctx()
    return context.session_id if context else ""


def is_connected(session_id: str) -> bool:
    return runtime.exists() and runtime.get_instance().is_active_session(session_id)


def take_uploads(value: Any) -> list[Upload]:
    """Return the new files in an uploader's `value`, and remove Streamlit's copies of them.

    Streamlit would retain its copies until the tab closes. The browser keeps listing removed files,
    which then arrive as `DeletedFile`.
    """
    files = [
        item
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, UploadedFile)
    ]
    context = get_script_run_ctx()
    if context and isinstance(context.uploaded_file_mgr, MemoryUploadedFileManager):
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)
    return [Upload(file.name, file.getvalue()) for file in files]
