import re
from pathlib import Path

from app.tools.registry import build_registry
from tests.config.files import load

ROOT = Path(__file__).parents[2]


def test_the_devices_in_the_manual_load(tmp_path):
    page = (ROOT / "docs/devices.md").read_text("utf-8")
    examples = [text for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if "devices:" in text]
    tools = [list(build_registry(load(tmp_path, text)).tools) for text in examples]
    assert tools == [["get_temperature", "set_temperature"], ["get_number"]]


def test_the_tool_in_the_readme_does_what_it_says(start, sim):
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    gateway = start({"devices": None}, example.replace("http://localhost:30080", "$SIM"))

    assert gateway.say("Raise the number by 5.")["effect"] == "applied"
    assert gateway.call("set_led", {"num": 5000})["error"]["code"] == "precondition"
    sim.led.number = 8990
    assert gateway.call("set_led", {"num": 9001})["status"] == "awaiting_approval"
    assert len(sim.writes()) == 1
