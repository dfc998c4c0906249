import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-c", "from app.cli import cli; cli()"]


@contextmanager
def running(*arguments, **variables):
    """Inherits no variable that could lead to a real model or database."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI", "AZURE", "DEVICEGATE"))}
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=ROOT,
        env=inherited | {"NO_COLOR": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*arguments, **variables):
    with running(*arguments, **variables) as process:
        output, _ = process.communicate()
        return process.returncode, output


def read_until(process, text):
    output = ""
    while text not in output:
        line = process.stdout.readline()
        assert line, output
        output += line
    return output


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_simulate_serves_until_it_is_stopped(stop):
    with running("simulate", "--port", "0") as process:
        pump = re.search(r"pump +(\S+)", read_until(process, "Ctrl-C"))[1]
        assert httpx.get(f"{pump}/lid", trust_env=False).text == "closed"
        process.send_signal(stop)
        assert (process.stdout.read(), process.wait()) == ("", 0)


@pytest.mark.parametrize("command", ["simulate"])
def test_a_busy_port_is_one_clear_line(sim, command):
    status, output = run(command, "--port", str(sim.port))
    assert status == 1
    assert re.fullmatch(rf"Cannot listen on 127.0.0.1:{sim.port}: .* with --port.\n", output)
