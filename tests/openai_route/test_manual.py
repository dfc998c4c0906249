import re
from pathlib import Path


def test_the_example_in_the_manual_sets_the_led_once(gateway, sim, capsys, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/openai.md").read_text("utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setenv("no_proxy", "*")

    for _ in range(2):
        exec(example.replace("http://localhost:8000", gateway.url), {})

    assert capsys.readouterr().out.splitlines().count("applied") == 2
    assert (sim.led.number, len(sim.writes())) == (42, 1)
