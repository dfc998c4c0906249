import json
import secrets
from pathlib import Path

import pytest

from tests.cluster.apiserver import ApiServer


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    server = ApiServer(tmp_path_factory.mktemp("cluster"))
    try:
        server.start_etcd()
        server.start()
        server.kubectl("apply", "--filename", Path(__file__).with_name("crds.yaml"))
        server.kubectl("wait", "--for=condition=Established", "crd", "--all")
        for name in ("devices", "deviceshifu"):
            server.kubectl("create", "namespace", name)
        yield server
    finally:
        server.stop()
        server.stop("etcd")


@pytest.fixture
def namespace(cluster):
    """A new namespace under the restricted profile."""
    name = f"gateway-{secrets.token_hex(4)}"
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}},
        # A controller would have made this one.
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}},
    ]
    cluster.kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, objects)))
    return name


@pytest.fixture
def values(tmp_path):
    """The least that an install needs, as Helm's arguments."""

    def values(config="system_prompt: Be brief.\n"):
        (tmp_path / "given.yaml").write_bytes(config.encode())
        return f"--set-file=config={tmp_path / 'given.yaml'}", "--set=database.existingSecret=database"

    return values
