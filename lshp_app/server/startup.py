"""Server startup: the allowed hosts, the printed URLs, and the browser launch."""

import os
import socket
import threading
import webbrowser

import psutil
import streamlit as st

from lshp_app import streamlit_internals
from lshp_app.server.middleware import TOKEN_PARAMETER
from lshp_app.server.workspace_registry import get_registry

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def configure_allowed_hosts() -> None:
    """Restrict the accepted host names, to protect against DNS rebinding."""
    hosts = [*_LOOPBACK_HOSTS, *st.get_option("server.allowedHosts")]
    hosts += os.environ.get("LSHP_ALLOWED_HOSTS", "").replace(",", " ").split()
    if (address := st.get_option("server.address")) not in _LOOPBACK_HOSTS:
        hosts += [address or "localhost", socket.gethostname(), f"{socket.gethostname()}.local"]
        hosts += [
            interface.address
            for interfaces in psutil.net_if_addrs().values()
            for interface in interfaces
            if interface.family in (socket.AF_INET, socket.AF_INET6)
        ]
    streamlit_internals.set_allowed_hosts(hosts)


def announce_server() -> None:
    """Print the owner's link, and open it unless the server is headless."""
    url = link = streamlit_internals.get_server_url()
    print(f"\n  LSHP is running at {url}")
    if token := get_registry().store.owner_token:
        link = f"{url}/?{TOKEN_PARAMETER}={token}"
        print(f"  Your own analyses are at this private link: {link}")
    print(flush=True)
    if not st.get_option("server.headless"):
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
