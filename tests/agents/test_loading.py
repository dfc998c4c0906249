import pytest

from app.agents.loading import load_agents
from app.config.loader import ConfigError
from tests.config.files import load

SOURCE = """
class Home:
    level = 1
    def handle(self, text, tone="dry"): ...
    @staticmethod
    def static(text): ...
    @classmethod
    def shared(cls, text): ...
    def deaf(self): ...
    def streams(self, text): yield text

class Flat(Home):
    def __init__(self, floor): ...

class Villa(Home): ...

home = Home()
async def plain(text): ...
def needs_more(text, who): ...
"""


def agents(folder, *names):
    (folder / "home.py").write_text(SOURCE)
    entries = "".join(f"  a{number}: home.py:{name}\n" for number, name in enumerate(names))
    return load_agents(load(folder, f"agents:\n{entries}"))


def test_any_function_or_method_that_takes_a_text_is_an_entry_point(tmp_path):
    assert len(agents(tmp_path, "plain", "Home.handle", "Home.static", "Home.shared", "Villa.handle")) == 5


def test_every_entry_point_that_could_not_run_is_named_with_its_line(tmp_path):
    causes = {
        "Home": "name its entry point",
        "Home.handel": "did you mean 'handle'",
        "Home.level": "not a function",
        "Home.deaf": "one argument",
        "Home.streams": "generator",
        "Flat.handle": "no arguments",
        "home.handle": "not a class",
        "needs_more": "one argument",
    }
    with pytest.raises(ConfigError) as caught:
        agents(tmp_path, *causes)
    lines = str(caught.value).splitlines()
    for number, (line, cause) in enumerate(zip(lines, causes.values(), strict=True)):
        assert f"devicegate.yaml:{number + 2}: agents.a{number}: " in line
        assert cause in line
