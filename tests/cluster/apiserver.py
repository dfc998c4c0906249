"""A real Kubernetes API server on loopback. It has no nodes and no controllers, so no pod ever runs."""

import json
import os
import secrets
import socket
import subprocess
import time
from pathlib import Path

CHART = Path(__file__).parents[2] / "deploy" / "helm" / "devicegate"


class CommandFailed(Exception):
    pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting until {what}."
        time.sleep(0.1)
    return result


class ApiServer:
    def __init__(self, folder):
        self.folder = folder
        self.url = f"https://127.0.0.1:{free_port()}"
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._processes = {}
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        # Nothing else is inherited, so no program can find a cluster other than this one.
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": str(self.kubeconfig("admin", token)),
        }

    def kubeconfig(self, name, token):
        cluster = {"server": self.url, "certificate-authority": str(self.folder / "certs" / "apiserver.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def start_etcd(self):
        self.run("openssl", "genrsa", "-out", "signing.key", "2048")
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )

    def start(self):
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.url.rpartition(':')[2]}",
            "--endpoint-reconciler-type=none",
            "--watch-cache=false",  # it needs a newer etcd than conda-forge's
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=127.1.0.0/20",
            f"--service-account-issuer={self.url}",
            "--service-account-key-file=signing.key",
            "--service-account-signing-key-file=signing.key",
        )
        eventually(self._is_ready, "the API server is ready")

    def stop(self, program="kube-apiserver"):
        if process := self._processes.pop(program, None):
            process.kill()
            process.wait()

    def run(self, *command, stdin=""):
        done = subprocess.run(
            list(map(str, command)),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=self.environment,
            cwd=self.folder,
        )
        if done.returncode:
            raise CommandFailed(done.stderr or done.stdout)
        return done.stdout

    def kubectl(self, *arguments, stdin=""):
        return self.run("kubectl", *arguments, stdin=stdin)

    def get(self, namespace, *what):
        return json.loads(self.kubectl("get", "--namespace", namespace, "--output=json", *what))

    def helm(self, action, namespace, *arguments):
        return self.run("helm", *action.split(), "devicegate", CHART, "--namespace", namespace, *arguments)

    def _spawn(self, program, *arguments):
        with (self.folder / f"{program}.log").open("a") as log:
            self._processes[program] = subprocess.Popen(
                [program, *arguments], stdout=log, stderr=log, env=self.environment, cwd=self.folder
            )

    def _is_ready(self):
        for program, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{program}.log").read_text()[-2000:]
        try:
            return self.kubectl("get", "--raw=/readyz")
        except CommandFailed:
            return False
