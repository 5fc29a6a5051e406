import sys
from functools import wraps
from unittest import mock

import joblib
import pytest
from dashboard.headless import Tab
from dashboard.task_blocker import TaskBlocker
from streamlit.components.v2.component_manager import BidiComponentManager

from lshp_app.server import job_scheduler, warmup
from lshp_app.server.workspace_registry import get_registry
from lshp_core.views.goal import driver_views


@pytest.fixture(autouse=True)
def data_directory(tmp_path_factory, monkeypatch):
    """Give each test its own data directory and workspace registry, with no UMAP warm-up."""
    directory = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("LSHP_DATA_DIR", str(directory))
    monkeypatch.setattr(warmup, "schedule_umap_warmup", lambda: None)
    # A headless tab never counts as connected, so the grace period would cancel long jobs.
    monkeypatch.setattr(job_scheduler, "GRACE_SECONDS", 3600)
    # Streamlit installs its script as `__main__`, which spawned processes would then import.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    # Component discovery reads the metadata of every installed package, once per AppTest.
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", mock.Mock())
    get_registry.cache_clear()
    return directory


@pytest.fixture(scope="session")
def memoized_find_drivers():
    """Memoize `find_drivers`: every Overview calls it, mostly on one of the same two logs."""
    results = {}

    @wraps(driver_views.find_drivers)
    def find_drivers(log, *arguments, progress, compute=driver_views.find_drivers):
        key = log.digest, joblib.hash(arguments)
        if key not in results:
            results[key] = compute(log, *arguments, progress=progress)
        return results[key]

    return find_drivers


@pytest.fixture
def tab(memoized_find_drivers, monkeypatch):
    monkeypatch.setattr(driver_views, "find_drivers", memoized_find_drivers)
    return Tab()


@pytest.fixture
def task_blocker(monkeypatch):
    blocker = TaskBlocker(monkeypatch)
    yield blocker
    blocker.release_tasks()
