"""Registry of all clients' analyses: in memory, within a budget, and on disk."""

import hashlib
import json
import os
import secrets
import threading
from functools import cache
from pathlib import Path
from typing import Any

from lshp_app.server.analysis_store import AnalysisStore, AnalysisSummary
from lshp_app.server.persistence import Persistence, Versions
from lshp_app.server.workspace import Workspace
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.recipe import Recipe
from lshp_core.runtime.connections import Connection, get_configured_connections
from lshp_core.runtime.errors import InputError

_MAX_OPEN_WORKSPACES = 2000

# Set by `lshp app FILE`, and opened for every new client.
STARTUP_ANALYSES: list[Analysis] = []


class WorkspaceRegistry:
    def __init__(self, store: AnalysisStore, memory_budget_bytes: float) -> None:
        self.store = store
        self.memory_budget_bytes = memory_budget_bytes
        self._workspaces: dict[tuple[str, str], Workspace] = {}
        self._lock = threading.RLock()

    def add_workspace(
        self, client_id: str, analysis: Analysis, analysis_id: str | None = None
    ) -> Workspace:
        analysis_id = analysis_id or secrets.token_hex(6)
        directory = self.store.get_directory(client_id, analysis_id)
        persistence = Persistence(directory, None, _list_connections) if directory else None
        workspace = Workspace(analysis_id, Versions(None, analysis), persistence)
        with self._lock:
            self._workspaces[client_id, analysis_id] = workspace
        return workspace

    def find_workspace(self, client_id: str, analysis_id: str) -> Workspace | None:
        with self._lock:
            workspace = self._workspaces.get((client_id, analysis_id))
            if workspace and not self._has_expired(workspace) and workspace.pull_changes():
                return workspace
            self._workspaces.pop((client_id, analysis_id), None)
            directory = self.store.get_directory(client_id, analysis_id)
            if directory is None or directory.read_summary() is None:
                return None
            try:
                snapshot = directory.read_snapshot(_list_connections())
            except InputError as error:
                raise InputError(f"The analysis cannot be opened. {error.message}") from None
            persistence = Persistence(directory, snapshot, _list_connections)
            versions = Versions(snapshot.current, snapshot.pending)
            workspace = Workspace(analysis_id, versions, persistence)
            self._workspaces[client_id, analysis_id] = workspace
            return workspace

    def open_startup_workspace(self, client_id: str) -> Workspace | None:
        """Open the startup analysis. The same inputs and recipe resume the same workspace."""
        for analysis in STARTUP_ANALYSES:
            analysis_id = _compute_startup_id(analysis)
            try:
                workspace = self.find_workspace(client_id, analysis_id)
            except InputError:  # the recent list shows the error and a Delete button
                return None
            return (
                workspace
                if workspace and workspace.latest
                else self.add_workspace(client_id, analysis, analysis_id)
            )
        return None

    def list_recent_analyses(self, client_id: str) -> list[AnalysisSummary]:
        """Return the client's analyses, most recently used first."""
        with self._lock:
            workspaces = [
                workspace
                for (owner, _), workspace in self._workspaces.items()
                if owner == client_id
            ]
        # A stored analysis is listed from the disk, where another server may have changed it.
        summaries = [workspace.summary for workspace in workspaces if not workspace.is_persisted]
        summaries_by_id = {
            summary.id: summary
            for summary in (*self.store.list_summaries(client_id), *summaries)
            if summary
        }
        return sorted(summaries_by_id.values(), key=lambda summary: -summary.last_used)

    def assign_to_owner(self, client_id: str) -> None:
        """Transfer all analyses of `client_id` to the owner."""
        assert self.store.owner_token is not None
        self.store.assign_to_owner(client_id)
        with self._lock:
            for cookie, analysis_id in list(self._workspaces):
                if cookie == client_id:
                    workspace = self._workspaces.pop((cookie, analysis_id))
                    self._workspaces.setdefault((self.store.owner_token, analysis_id), workspace)

    def delete_workspace(self, client_id: str, analysis_id: str) -> None:
        with self._lock:
            if workspace := self._workspaces.pop((client_id, analysis_id), None):
                workspace.close()
            if directory := self.store.get_directory(client_id, analysis_id):
                directory.delete_files()

    def evict_idle_workspaces(self) -> None:
        """Enforce `memory_budget_bytes`, evicting the least recently used workspaces first.

        Cached results are unloaded first. Closing is the last resort, and loses only workspaces
        whose uploads are not on disk.
        """
        with self._lock:
            lru_order = sorted(self._workspaces.items(), key=lambda item: item[1].last_used)
            excess_bytes = (
                sum(workspace.nbytes for _, workspace in lru_order) - self.memory_budget_bytes
            )
            idle = [
                (key, workspace)
                for key, workspace in lru_order[:-1]
                if not any(job.is_running for job in workspace.scheduler.jobs.values())
            ]
            for _, workspace in idle:
                if excess_bytes > 0:
                    excess_bytes -= workspace.nbytes
                    workspace.unload_results()
                    excess_bytes += workspace.nbytes
            # Exclude active workspaces: one may exceed the budget alone, whatever else is closed.
            excess_bytes = sum(workspace.nbytes for _, workspace in idle) - self.memory_budget_bytes
            for key, workspace in idle:
                has_too_many = len(self._workspaces) > _MAX_OPEN_WORKSPACES
                if (excess_bytes > 0 and workspace.nbytes) or has_too_many:
                    excess_bytes -= workspace.nbytes
                    self._workspaces.pop(key).close()

    def unload_unwatched_workspaces(self, idle_seconds: float) -> None:
        """Unload workspaces that no tab has displayed for `idle_seconds`.

        Uploads that are not on disk stay in memory.
        """
        with self._lock:
            for key, workspace in list(self._workspaces.items()):
                if workspace.scheduler.unwatched_seconds < idle_seconds:
                    continue
                if workspace.is_persisted or workspace.latest is None:
                    self._workspaces.pop(key).close()
                else:
                    workspace.unload_results()

    def _has_expired(self, workspace: Workspace) -> bool:
        return (
            workspace.is_persisted
            and workspace.directory is not None
            and workspace.directory.has_expired
        )


def _list_connections() -> list[Connection]:
    sources = (analysis.inputs.source for analysis in STARTUP_ANALYSES)
    locations = [location for files in sources if isinstance(files, tuple) for location in files]
    return [
        *get_configured_connections(),
        *(location for location in locations if isinstance(location, Connection)),
    ]


@cache
def get_registry() -> WorkspaceRegistry:
    return WorkspaceRegistry(
        AnalysisStore.from_environment(), float(os.environ.get("LSHP_MEMORY_GB", 8)) * 1e9
    )


def _compute_startup_id(analysis: Analysis) -> str:
    """Hash the files and the non-default options, so that an option in a later release keeps the id."""
    inputs = analysis.inputs
    files = (inputs.source, inputs.added, inputs.labels, inputs.names, inputs.test)
    options = _drop_defaults(json.loads(analysis.recipe.to_json()), json.loads(Recipe().to_json()))
    fingerprint = json.dumps([Path.cwd(), files, options], default=str, sort_keys=True)
    return hashlib.sha256(fingerprint.encode()).hexdigest()[:12]


def _drop_defaults(value: Any, default: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(default, dict)):
        return value
    return {
        key: _drop_defaults(item, default.get(key))
        for key, item in value.items()
        if item != default.get(key)
    }
