"""An nginx reverse proxy on loopback with TLS and basic auth, configured from docs/serving.md."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from browser.driver import ROOT, find_free_port

CREDENTIALS = {"username": "analyst", "password": "a test's password"}


def find_nginx():
    return shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


class NginxProxy:
    def __init__(self, directory, upstream_port):
        self.directory = directory
        self.port = find_free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        certificate_command = (
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -days 1"
        )
        files = ["-keyout", directory / "lshp.key", "-out", directory / "lshp.pem"]
        subprocess.run([*certificate_command.split(), *files], check=True, capture_output=True)
        (directory / "lshp.htpasswd").write_text(
            "{username}:{{PLAIN}}{password}\n".format(**CREDENTIALS)
        )

        manual = (ROOT / "docs" / "serving.md").read_text(encoding="utf-8")
        config = re.search("```nginx\n(.*?)```", manual, re.DOTALL)[1]
        config = re.sub("/etc/(ssl|nginx)", str(directory), config)
        config = config.replace("listen 443", f"listen 127.0.0.1:{self.port}")
        config = config.replace(":8501", f":{upstream_port}")
        temp_path_types = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        temp_paths = "".join(
            f"{path_type}_temp_path {directory / path_type};" for path_type in temp_path_types
        )
        (directory / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {directory / 'pid'}; events {{}}\n"
            f"http {{ access_log off; {temp_paths}\n{config}}}"
        )

    @contextmanager
    def run_process(self):
        """Run nginx. Exiting the context drops every connection, like a network outage."""
        process = subprocess.Popen(
            [find_nginx(), "-e", self.directory / "errors", "-c", self.directory / "nginx.conf"]
        )
        try:
            while not _is_listening(self.port):
                assert process.poll() is None, (self.directory / "errors").read_text()
                time.sleep(0.05)
            yield
        finally:
            process.kill()
            process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
