"""Fragment timers in a real AppSession whose event loop lags, as on a busy server."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from streamlit.proto.ClientState_pb2 import ClientState
from streamlit.runtime import Runtime
from streamlit.runtime.app_session import AppSession
from streamlit.runtime.script_data import ScriptData
from streamlit.runtime.scriptrunner.script_cache import ScriptCache

from lshp_app import streamlit_internals

PAGE = "import streamlit as st\nst.fragment(lambda: st.text('bar'), run_every=1)()"


async def collect_message_types(path):
    session = AppSession(ScriptData(str(path)), mock.Mock(), ScriptCache(), None, {})
    session.request_rerun(None)
    session._scriptrunner._script_thread.join()
    [fragment] = session._fragment_storage._fragments
    session.request_rerun(ClientState(fragment_id=fragment, is_auto_rerun=True))
    session._scriptrunner._script_thread.join()
    await asyncio.sleep(0.1)
    return [message.WhichOneof("type") for message in session.flush_browser_queue()]


@pytest.mark.parametrize("is_patched", [False, True])
def test_auto_rerun_at_end_of_run_preserves_timer_only_when_patched(
    is_patched, tmp_path, monkeypatch
):
    """Remove `skip_overlapping_auto_reruns` once the unpatched case preserves the timer."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(Runtime, "_instance", mock.MagicMock())
    monkeypatch.setattr(
        AppSession, "_create_scriptrunner", streamlit_internals._create_scriptrunner
    )
    if is_patched:
        streamlit_internals.skip_overlapping_auto_reruns()
    (tmp_path / "page.py").write_text(PAGE)
    # After a browser test, Playwright's loop runs in this thread.
    with ThreadPoolExecutor() as pool:
        message_types = pool.submit(
            asyncio.run, collect_message_types(tmp_path / "page.py")
        ).result()
    assert ("auto_rerun" in message_types) == is_patched
