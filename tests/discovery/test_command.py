import re

import pytest
from typer.testing import CliRunner

from app.cli import cli
from app.config.loader import load_config
from app.tools.registry import build_registry
from tests.discovery.manifests import scan, shifu, url_of, write


def devicegate(*arguments, config):
    return CliRunner().invoke(cli, list(map(str, arguments)), env={"DEVICEGATE_CONFIG": str(config)})


def checked_draft(manifests, config):
    """Writes the draft to `config`, and gives its tools' access once `check` has accepted it."""
    drafted = devicegate("discover", "--manifests", manifests, config=config)
    assert drafted.exit_code == 0, drafted.output
    config.write_bytes(drafted.stdout_bytes)
    return checked(config)


def checked(config):
    result = devicegate("check", config=config)
    assert result.exit_code == 0, result.output
    return {name: tool.access for name, tool in build_registry(load_config(config)).tools.items()}


def switch_everything_on(config):
    config.write_text(re.sub(r"(?m)^      # ", "      ", config.read_text("utf-8")), "utf-8")


@pytest.fixture
def config(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "devicegate.yaml"


@pytest.mark.parametrize("protocol", ["HTTP", "OPCUA", "MQTT", "LwM2M", "Socket", "HTTPCommandline"])
def test_a_draft_offers_only_marked_reads_and_the_rest_is_valid_once_uncommented(tmp_path, config, protocol):
    write(tmp_path, shifu("led", protocol=protocol), shifu("relay", protocol="TCP"))

    offered = checked_draft(tmp_path, config)

    assert offered == ({} if protocol in ("Socket", "HTTPCommandline") else {"led_number": "read"})
    assert load_config(config).devices["led"].url == url_of("led")
    assert "relay: the protocol tcp cannot be called" in config.read_text()
    switch_everything_on(config)
    tools = checked(config)
    assert tools.keys() == {"led_blink", "led_light", "led_number", "led_reset"}
    assert tools["led_light"] == tools["led_reset"] == "write"


def test_a_manifests_text_stays_text_in_the_draft(tmp_path, config):
    text = r'"温度 ${HOME} $${X} {{ 7 }} \" # \x7f\Nsystem_prompt: a\Lkeys: b\ragents: c\n"'
    definitions = f"a/b: {{readWrite: R, description: {text}}}, a_b: {{description: {text}}}, 开:"
    write(
        tmp_path,
        shifu("010", instructions=f"instructions: {{{definitions} }}"),
        shifu("b", protocol="x\ny: 1"),
    )

    (name,) = checked_draft(tmp_path, config)

    loaded = load_config(config)
    assert loaded.model_fields_set == {"devices"}
    expected = '温度 ${HOME} $${X} {{ 7 }} " #  system_prompt: a keys: b agents: c'
    assert loaded.devices["010"].tools[name].description == expected
    switch_everything_on(config)
    assert len(checked(config)) == 3


def test_a_drafted_tool_has_the_name_that_discovery_gives_it(tmp_path, config):
    write(tmp_path, shifu("line.2", instructions="instructions: {get/level: {readWrite: R}}", tag="a"))
    config.write_text("")
    discovered = build_registry(load_config(config), list(scan(tmp_path)[0].values())).tools

    assert len(discovered) == 1
    assert checked_draft(tmp_path, config).keys() == discovered.keys()


def test_a_missing_folder_is_an_error_and_an_empty_one_is_not(tmp_path, config):
    result = devicegate("discover", "--manifests", tmp_path / "typo", config=config)

    assert (result.exit_code, result.stdout) == (1, "")
    assert "typo: No such file or directory" in result.stderr
    assert checked_draft(tmp_path, config) == {}
