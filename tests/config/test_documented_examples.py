import re
from pathlib import Path

from app.tools.registry import build_registry
from tests.config.files import load


def test_the_devices_in_the_manual_load(tmp_path):
    page = (Path(__file__).parents[2] / "docs/devices.md").read_text("utf-8")
    examples = [text for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if "devices:" in text]
    tools = [list(build_registry(load(tmp_path, text)).tools) for text in examples]
    assert tools == [["get_temperature", "set_temperature"], ["get_number"]]
