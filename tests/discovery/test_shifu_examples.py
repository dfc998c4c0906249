"""Shifu's own example manifests, where a copy lies beside the repository."""

import json
from pathlib import Path

import pytest

from tests.discovery.manifests import scan

DATA = Path(__file__).parents[3] / "shared" / "data"
EXPECTED = DATA / "shifu-manifests.json"
FOLDERS = json.loads(EXPECTED.read_text(encoding="utf-8"))["folders"] if EXPECTED.exists() else {}

pytestmark = pytest.mark.skipif(not FOLDERS, reason="Shifu's example manifests are not here")


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_example_gives_its_devices(folder):
    found, _ = scan(DATA / "shifu-manifests" / folder)

    assert list(found) == sorted(expected["name"] for expected in FOLDERS[folder]["devices"])
    for expected in FOLDERS[folder]["devices"]:
        discovered, service = found[expected["name"]], expected["service"]
        url = None
        if service and service["http_port"]:
            url = "http://{name}.{namespace}.svc.cluster.local:{http_port}".format(**service)
        protocol = expected["protocol"] or expected["image"].split(":")[0].split("-")[-1]
        reads = {name for name, marked in expected.get("read_write", {}).items() if marked == "R"}
        assert discovered.device.url == url
        assert discovered.device.protocol == protocol.lower().replace("httpcommandline", "commandline")
        assert list(discovered.device.instructions) == (expected["instructions"] or [])
        assert set(discovered.readable) == reads
