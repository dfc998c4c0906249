import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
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


@pytest.mark.parametrize("command", ["simulate", "demo"])
def test_a_busy_port_is_one_clear_line(sim, command):
    status, output = run(command, "--port", str(sim.port))
    assert status == 1
    assert re.fullmatch(rf"Cannot listen on 127.0.0.1:{sim.port}: .* with --port.\n", output)


def test_the_demo_plays_the_scenario_and_keeps_a_database_that_it_was_given(tmp_path):
    database = tmp_path / "kept.db"
    status, output = run("demo", "--once", DEVICEGATE_DATABASE_URL=f"sqlite:///{database}")
    assert status == 0, output
    assert "In the picture the display shows 3999" in output
    assert re.search(r"set_led\(num=4004\) +succeeded +verified", output)
    with closing(sqlite3.connect(database)) as connection:
        names = {name for (name,) in connection.execute("SELECT name FROM tool_calls")}
    assert names == {"get_image", "get_led", "set_led", "get_plc_outputs", "set_plc_output"}


def test_the_demo_keeps_serving_what_it_prints_and_leaves_nothing_behind(tmp_path):
    with running("demo", "--port", "0", "--no-vision", TMPDIR=str(tmp_path)) as process:
        output = read_until(process, "Ctrl-C")
        assert "I was sent no picture" in output
        url, body = re.search(r"curl (\S+).* -d '(.*?)'", output, re.DOTALL).groups()
        assert (
            httpx.post(url, json=json.loads(body), trust_env=False, timeout=60).json()["effect"] == "applied"
        )
        assert list(tmp_path.iterdir())
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)
    assert list(tmp_path.iterdir()) == []


def test_the_demo_fails_when_a_model_only_claims_success_and_its_text_stays_text(sim):
    sim.model.respond = lambda request: "[bold]Done[/red]\x1b[2J"
    status, output = run("demo", "--once", "--model", "m", OPENAI_BASE_URL=sim.model_url, OPENAI_API_KEY="k")
    assert status == 1
    assert "It should show 4004" in output
    assert "[bold]Done[/red]" in output
    assert "\x1b" not in output
    assert {(r.body["model"], r.headers["Authorization"]) for r in sim.model.requests} == {("m", "Bearer k")}


def test_the_demo_reaches_an_azure_deployment(sim):
    azure = {
        "AZURE_OPENAI_ENDPOINT": sim.url,
        "AZURE_OPENAI_API_KEY": "k",
        "OPENAI_API_VERSION": "2024-10-21",
    }
    status, output = run("demo", "--once", "--model", "plant", **azure)
    assert status == 0, output
    assert {request.path for request in sim.model.requests} == {"/openai/deployments/plant/chat/completions"}


def test_a_real_model_with_no_variables_is_refused_by_name():
    status, output = run("demo", "--once", "--model", "m")
    assert status == 1
    assert output.startswith("--model needs OPENAI_API_KEY")
