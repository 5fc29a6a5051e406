"""Run every benchmark on tiny simulated logs, without reference libraries or timing checks."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.common import LOGS
from benchmarks.embeddings import LABELS
from benchmarks.wide.logs import Shape, get_labels_path, write_simulated_log

DIRECTORY = Path(__file__).parent
SOURCES = {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted(DIRECTORY.glob("*.py"))
    if not path.name.startswith("test_")
}


def list_command_lines():
    for interface in ("page", "command", "python"):
        yield f"wide --interfaces {interface}"
    for name, source in SOURCES.items():
        if "parse_logs_directory(__doc__)" in source:
            yield f"{name} LOGS"
        elif "def main(" in source:
            yield "released ." if name == "released" else name


@pytest.fixture(scope="module")
def logs_directory(tmp_path_factory):
    """A directory of simulated logs with the public logs' file names."""
    directory = tmp_path_factory.mktemp("logs")
    (directory / "splits").mkdir()
    path = write_simulated_log(Shape(300, 25, 20, 5), directory / "simulated.csv")
    events = pd.read_csv(path)
    labels = pd.read_csv(get_labels_path(path))
    is_test = events["user"].isin(labels["user"][::5])
    for name in LOGS:
        events.to_csv(directory / f"{name}.csv.gz", index=False)
        events[~is_test].to_csv(directory / "splits" / f"{name}.train.csv.gz", index=False)
        events[is_test].to_csv(directory / "splits" / f"{name}.test.csv.gz", index=False)
    for name, label in LABELS.items():
        renamed = labels.rename(columns={"bought": label})
        renamed.to_csv(directory / f"{name}.labels.csv", index=False)
    return directory


@pytest.mark.parametrize("command_line", list(list_command_lines()))
def test_benchmark_exits_successfully_and_prints_results(command_line, logs_directory):
    module, *arguments = command_line.split()
    arguments = [logs_directory if argument == "LOGS" else argument for argument in arguments]
    completed = subprocess.run(
        [sys.executable, "-m", f"benchmarks.{module}", *arguments],
        cwd=DIRECTORY.parent,
        env=os.environ | {"LSHP_SMOKE_RUN": "1"},
        capture_output=True,
        text=True,
    )
    assert completed.returncode == 0, completed.stderr
    _machine, *results = completed.stdout.splitlines()
    assert results
