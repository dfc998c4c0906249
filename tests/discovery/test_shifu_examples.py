"""Shifu's own example manifests, where a copy lies beside the repository."""

import json
from pathlib import Path

import pytest

from tests.discovery.manifests import scan
from tests.discovery.test_command import checked, checked_draft, switch_everything_on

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


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_examples_draft_passes_check(folder, tmp_path):
    devices, config = FOLDERS[folder]["devices"], tmp_path / "devicegate.yaml"
    marks = [mark for device in devices for mark in device.get("read_write", {}).values()]
    reachable = [device for device in devices if device["service"] and device["service"]["http_port"]]

    offered = checked_draft(DATA / "shifu-manifests" / folder, config)

    assert list(offered.values()) == ["read"] * marks.count("R")
    switch_everything_on(config)
    assert len(checked(config)) == sum(len(device["instructions"]) for device in reachable)
