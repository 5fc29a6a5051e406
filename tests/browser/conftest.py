import os

import pytest
from browser import driver
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def chromium():
    if driver.find_chromium() is None:
        message = "Browser tests need Chromium: put it on PATH, or name it in $CHROMIUM."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    with sync_playwright() as playwright:
        yield driver.launch_chromium(playwright)


@pytest.fixture(scope="session")
def server(chromium):
    with driver.run_server(
        driver.FAST_STREAMLIT_COMMAND, env={"LSHP_ALLOWED_HOSTS": "proxy.example"}
    ) as running_server:
        yield running_server


@pytest.fixture(scope="session")
def idle_clients():
    return []


@pytest.fixture
def create_client(chromium, server, idle_clients):
    """Yield a client factory, then assert no external requests and no server tracebacks."""
    url, read_output = server
    clients = []
    output_offset = len(read_output())

    def add_client():
        clients.append(idle_clients.pop() if idle_clients else driver.BrowserClient(chromium, url))
        return clients[-1].open_path()

    yield add_client
    for client in clients:
        assert client.external_requests == []
        client.reset_state()
    for client in clients[2:]:
        client.context.close()
    idle_clients.extend(reversed(clients[:2]))
    assert "Traceback" not in read_output()[output_offset:], read_output()[output_offset:]


@pytest.fixture
def client(create_client):
    return create_client()
