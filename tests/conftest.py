import gc
import os

# With workqueue, concurrent calls to parallel kernels abort the process, so tests expose them.
os.environ.setdefault("NUMBA_THREADING_LAYER", "workqueue")

import postgres
import pytest
from brief_training import shorten_training
from hypothesis import HealthCheck, settings

from lshp_core import simulate
from lshp_core.hawkes.simulation import generate_random_weights

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.register_profile("extended", settings.get_profile("seeded"), max_examples=300)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--extended", action="store_true", help="run more fuzz inputs and sequences")


def pytest_collection_finish():
    """Collect garbage less often: each full collection scans millions of library objects."""
    gc.set_threshold(50_000)


def pytest_configure(config):
    if config.getoption("--extended"):
        settings.load_profile("extended")


@pytest.fixture(autouse=True)
def apply_training_budget(request, monkeypatch):
    if request.node.get_closest_marker("brief_training") and not request.node.get_closest_marker(
        "full_training"
    ):
        shorten_training(monkeypatch)


@pytest.fixture(scope="session")
def simulated_log():
    return simulate(*generate_random_weights(8, seed=1), users=400, days=20, seed=1)


@pytest.fixture(scope="session")
def simulated_csv(simulated_log, tmp_path_factory):
    path = tmp_path_factory.mktemp("uploads") / "simulated.csv"
    simulated_log.to_frame().drop(columns="session").to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def shop():
    from lshp_app.samples import SAMPLES

    return SAMPLES[0].create_analysis().log


@pytest.fixture(scope="session")
def postgresql():
    """Start a temporary server with a table `events` and a view `sales.recent`."""
    if postgres.find_bin_directory() is None:
        message = "These tests need PostgreSQL's initdb and pg_ctl."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    with postgres.run_server() as server:
        server.execute(
            "CREATE TABLE events AS SELECT md5((n % 4)::text)::uuid AS user_id,"
            " 'a' || n % 3 AS action,"
            " timestamptz '2024-03-01 00:00Z' + n * interval '1 min' AS time,"
            " (n / 2.0)::numeric(9, 2) AS price, jsonb_build_object('n', n) AS extra"
            " FROM generate_series(1, 40) n",
            "CREATE SCHEMA sales",
            "CREATE VIEW sales.recent AS SELECT * FROM events WHERE price > 15",
            "CREATE SEQUENCE counter",
        )
        yield server
