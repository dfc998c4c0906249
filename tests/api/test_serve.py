"""A `serve` that cannot start says why, in words."""

import socket

import pytest

from tests.harness.gateways import run_command, write_config


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["--host", "0.0.0.0"], {}, "With no keys"),
        ([], {}, "Choose another port"),
        ([], {"config": "missing.yaml"}, "missing.yaml"),
        ([], {"lease_seconds": "soon"}, "DEVICEGATE_LEASE_SECONDS"),
        ([], {"database_url": "mysql://127.0.0.1/gateway"}, "DEVICEGATE_DATABASE_URL"),
        ([], {"database_url": "sqlite:///devicegate.yaml"}, "not a database"),
    ],
    ids=["open to all", "port taken", "no file", "bad setting", "other database", "not a database"],
)
def test_serve_names_what_stops_it(sim, tmp_path, arguments, settings, cause):
    write_config(tmp_path / "devicegate.yaml", sim)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_command(
            "serve", "--port", str(taken.getsockname()[1]), *arguments, cwd=tmp_path, **settings
        )

    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
