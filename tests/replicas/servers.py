"""A real nginx and a real PgBouncer, each on a free loopback port."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.harness import free_port
from tests.harness.processes import running

MANUAL = Path(__file__).parents[2] / "docs/operating.md"

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    {extra}
    {site}
}}
"""
_PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={target} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_login_retry = 1
"""


@contextmanager
def nginx(replicas, extra=""):
    """With the manual's configuration, but for its addresses. Gives the URL."""
    port = free_port()
    [site] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    servers = "".join(f"server 127.0.0.1:{replica.base_url.port};" for replica in replicas)
    site, upstreams = re.subn(
        r"upstream devicegate \{.*?\}", f"upstream devicegate {{{servers}}}", site, flags=re.DOTALL
    )
    site, listeners = re.subn(r"listen .*;", f"listen 127.0.0.1:{port};", site)
    assert (upstreams, listeners, re.findall(r"proxy_pass (.*);", site)) == (1, 1, ["http://devicegate"])
    config = _NGINX.format(site=site, extra=extra)
    with _serving("nginx", ["-e", "stderr", "-p", ".", "-c", "config"], config, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def pgbouncer(store):
    """In transaction mode, with so few server connections that every client meets each. Gives the URL."""
    port, target = free_port(), urlsplit(store.url)
    with _serving("pgbouncer", ["config"], _PGBOUNCER.format(target=target.port, port=port), port):
        yield target._replace(netloc=f"postgres@127.0.0.1:{port}").geturl()


@contextmanager
def _serving(name, arguments, config, port):
    program = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)(f"{name} is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # PgBouncer refuses to run as root
    with tempfile.TemporaryDirectory(prefix=f"devicegate-{name}-") as folder:
        Path(folder, "config").write_text(config)
        if user:
            for path in (folder, Path(folder, "config")):
                shutil.chown(path, user)
        process = subprocess.Popen([program, *arguments], cwd=folder, user=user)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with running(process, listens):
            yield
