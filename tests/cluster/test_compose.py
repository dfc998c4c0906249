"""Compose only reads its file here, so no Docker daemon is involved."""

import json
import os
import subprocess

import pytest

from tests.cluster.apiserver import CHART
from tests.harness.gateways import COMMAND

pytestmark = pytest.mark.cluster


def test_the_compose_gateway_has_a_valid_configuration_and_only_a_loopback_port(tmp_path):
    file = CHART.parents[2] / "docker-compose.yml"
    rendered = subprocess.check_output(
        ["docker-compose", "--file", file, "config", "--format=json"],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
    )

    services = json.loads(rendered)["services"]
    [mounted] = services["gateway"]["volumes"]
    environment = services["gateway"]["environment"] | {"DEVICEGATE_CONFIG": mounted["source"]}
    assert "is valid" in subprocess.check_output([*COMMAND, "check"], env=environment, text=True)
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", ())] == ["127.0.0.1"]
