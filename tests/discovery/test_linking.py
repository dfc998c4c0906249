import random

import pytest

from tests.discovery.manifests import pod_of, scan, shifu, url_of, write


@pytest.fixture
def link(tmp_path):
    def link(*devices):
        write(tmp_path, *devices)
        return scan(tmp_path)

    return link


def test_a_device_is_linked_whatever_its_objects_are_called(link):
    led = shifu("led", protocol="OPCUA")
    led["EdgeDevice"]["spec"]["description"] = "Four digits.\n"
    led["EdgeDevice"]["status"] = {"edgedevicephase": "Failed"}

    found, problems = link(led, shifu("plc"))

    device = found["led"].device
    assert (list(found), problems) == (["led", "plc"], ())
    assert (device.url, device.protocol, device.phase) == (url_of("led"), "opcua", "Failed")
    assert device.description == "Four digits."
    assert device.instructions == ("blink", "light", "number", "reset")
    assert found["led"].readable == {"number": "Read the display."}


def test_a_sidecar_with_a_wrong_name_and_a_second_config_map_are_not_followed(link):
    led, plc = shifu("led"), shifu("plc", instructions="instructions: {other: }")
    sidecar = pod_of(plc)["containers"][0] | {"image": "driver:1", "ports": None}
    pod_of(led)["containers"].insert(0, sidecar)
    pod_of(led)["volumes"].insert(0, {"name": "certificates", "configMap": {"name": "map-clp"}})

    found, problems = link(led, plc)

    assert [found[name].device.url for name in ("led", "plc")] == [url_of("led"), url_of("plc")]
    assert "number" in found["led"].device.instructions
    assert not problems


@pytest.mark.parametrize(
    ("spec", "port"),
    [
        ({"ports": [{"port": 1, "targetPort": 8080, "protocol": "UDP"}, {"port": 2, "targetPort": 8080}]}, 2),
        ({"ports": [{"port": 8080}]}, 8080),
        ({"ports": [{"port": 81, "targetPort": "web"}]}, 81),
        ({"clusterIP": "None"}, 8080),
        ({"ports": [{"port": 8080, "targetPort": 8081}]}, None),
        ({"selector": {}}, None),
        ({"selector": {"app": "del", "more": "labels"}}, None),
        ({"selector": {"tier": "shifu"}}, None),  # would send half of the LED's commands to the PLC
    ],
)
def test_the_url_leads_to_the_http_port_of_this_device_alone(link, spec, port):
    led = shifu("led")
    pod_of(led)["containers"][0]["ports"][0]["name"] = "web"
    led["Service"]["spec"] |= spec

    found, problems = link(led, shifu("plc"))

    assert found["led"].device.url == (port and f"http://to-del.deviceshifu.svc.cluster.local:{port}")
    assert bool(found["led"].readable) == (not problems) == bool(port)


def test_instruction_names_stay_as_written(link):
    names = ["010", "1e3", "move/up", "off", "on", "true"]
    text = "instructions:\n" + "".join(f"  {name}:\n" for name in names)

    found, _ = link(shifu("led", instructions=text))

    assert list(found["led"].device.instructions) == names


@pytest.mark.parametrize("name", ["../plc/stop", "a?x=1", "{{ 7 }}", "${HOME}", "a b", "a%2Fb", "/a", "a\\n"])
def test_an_instruction_that_is_not_a_plain_path_is_reported_and_left_out(link, name):
    found, problems = link(shifu("led", instructions=f'instructions: {{"{name}": {{readWrite: R}}, fine: }}'))

    assert (found["led"].device.instructions, found["led"].readable) == (("fine",), {})
    assert "not a plain path" in problems[0]


@pytest.mark.parametrize(
    ("stated", "protocol", "has_url", "has_reads"),
    [
        ("MQTT", "mqtt", True, True),
        ("LwM2M", "lwm2m", True, True),
        ("Socket", "socket", True, False),
        ("HTTPCommandline", "commandline", True, False),
        ("TCP", "tcp", False, False),
        ("NATS", "nats", False, False),
    ],
)
def test_reads_are_offered_only_where_a_plain_get_reads(link, stated, protocol, has_url, has_reads):
    found = link(shifu("led", protocol=stated))[0]["led"]

    assert (found.device.protocol, bool(found.device.url), bool(found.readable)) == (
        protocol,
        has_url,
        has_reads,
    )


def test_without_its_edgedevice_a_shell_is_not_taken_for_http(link):
    shell, led = shifu("shell"), shifu("led")
    shell["ConfigMap"]["data"]["driverProperties"] = "driverExecution: bash"
    del shell["EdgeDevice"], led["EdgeDevice"]

    found, problems = link(shell, led)

    assert [(each.device.protocol, each.readable) for each in found.values()] == [
        ("http", {}),
        ("commandline", {}),
    ]
    assert len(problems) == 2


@pytest.mark.parametrize(
    ("namespace", "cause"), [("annex", "in the namespaces annex and devices"), ("devices", "each claim it")]
)
def test_a_second_device_of_the_same_name_does_not_take_over(link, namespace, cause):
    found, problems = link(shifu("led"), shifu("led", namespace=namespace, tag="aaa"), shifu("plc"))

    assert (found["led"].device.url, found["led"].readable) == (None, {})
    assert found["plc"].device.url == url_of("plc")
    assert cause in problems[0]


def test_a_deployment_scaled_to_zero_gives_way_to_its_successor(link):
    old = shifu("led", tag="aaa")
    old["Deployment"]["spec"]["replicas"] = 0

    found, problems = link(old, shifu("led"))

    assert (found["led"].device.url, problems) == (url_of("led"), ())


def test_two_versions_of_one_object_are_not_chosen_between(link):
    found, problems = link(shifu("led"), shifu("led", instructions="instructions: {reset: {readWrite: R}}"))

    assert found["led"].readable == {}
    assert "ConfigMap deviceshifu/map-del: is defined twice" in problems[0]


def test_a_service_name_cannot_point_the_url_at_another_host(link):
    led = shifu("led")
    led["Service"]["metadata"]["name"] = "elsewhere.invalid/x"

    found, problems = link(led)

    assert found["led"].device.url is None
    assert "Service: metadata.name" in problems[0]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_no_damage_to_one_device_affects_another_or_is_quoted(link):
    expected = link(shifu("plc"))[0]["plc"]
    junk = [None, [], {}, 7, ["hunter2"], {"x": {"y": "hunter2"}}, "[hunter2 ", "a: *hunter2"]
    chance = random.Random(6)
    for index in range(len(list(places(shifu("led"))))):
        led = shifu("led")
        node, key = list(places(led))[index]
        node[key] = chance.choice(junk)

        found, problems = link(led, shifu("plc"))

        assert found["plc"] == expected, (key, problems)
        assert "hunter2" not in str(problems) or key in ("name", "protocol"), key
