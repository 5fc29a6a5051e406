"""Run the `lshp` command, in the test's process or in a subprocess."""

import io
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from lshp_app.cli.main import run_command

ROOT = Path(__file__).parents[1]


def run_lshp(*arguments, **env):
    """Run a command in this process, and return its exit code and output as `subprocess` does."""
    arguments = list(map(str, arguments))
    with (
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
        mock.patch.dict(os.environ, env),
        chdir(ROOT),
        pytest.raises(SystemExit) as exit_info,
    ):
        run_command(arguments)
    return subprocess.CompletedProcess(
        arguments, exit_info.value.code, stdout.getvalue(), stderr.getvalue()
    )


def spawn_lshp(*arguments, **env):
    """Run a command in a new interpreter, for tests of imports and of start-up settings."""
    script = "from lshp_app.cli.main import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | env)


def run_lshp_json(*arguments):
    completed = run_lshp(*arguments, "--json")
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)
