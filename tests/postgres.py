"""A temporary PostgreSQL server on the loopback interface."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from adbc_driver_postgresql import dbapi

PASSWORD = "made-up-pw"


class Server(NamedTuple):
    url: str
    password: str

    def execute(self, *statements):
        with dbapi.connect(self.url, autocommit=True) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)


def find_bin_directory():
    """Return the directory of PostgreSQL's binaries, or None. Debian omits it from PATH."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return initdb and Path(initdb).resolve().parent


@contextmanager
def run_server():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # PostgreSQL does not run as root.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [find_bin_directory() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb", "-U", "tester", "-A", "scram-sha-256", "--pwfile=password", "--no-sync"
        )
        run_program(
            "pg_ctl",
            "start",
            "-l",
            "log",
            "-o",
            f"-h 127.0.0.1 -p {port} -k {directory} -c fsync=off",
        )
        try:
            yield Server(f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres", PASSWORD)
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")
