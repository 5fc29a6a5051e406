"""Block selected tasks until a test releases them."""

import threading
import time

from lshp_core.analysis.tasks import Task


class TaskBlocker:
    """Blocks the tasks whose label is in `labels`. They report progress, so can be cancelled."""

    def __init__(self, monkeypatch):
        self.labels = set()
        self.has_blocked = threading.Event()
        original_run = Task.run

        def run_when_released(task, values, progress):
            while task.label in self.labels:
                self.has_blocked.set()
                progress(0, task.label)
                time.sleep(0.01)
            return original_run(task, values, progress)

        monkeypatch.setattr(Task, "run", run_when_released)

    def block_tasks(self, *labels):
        self.labels = set(labels)
        self.has_blocked.clear()

    def release_tasks(self):
        self.block_tasks()
