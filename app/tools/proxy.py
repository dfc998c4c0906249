"""The raw proxy as a tool, so that its requests pass the guard like any other write."""

from app.config.schema import DEFAULT_TIMEOUT_SECONDS, ToolConfig
from app.devices.device import Device
from app.devices.protocols import proxy_request
from app.devices.requests import Reply
from app.domain.access import Access
from app.domain.values import JsonObject
from app.tools.device_action import DeviceAction, Plan
from app.tools.tool import Tool

_NO_POLICY = ToolConfig.model_validate({"access": "write", "requests": [{"path": "/"}]})


class _ProxyAction(DeviceAction):
    def plan(self, device: Device, args: JsonObject) -> Plan:
        return Plan((proxy_request(device, timeout_seconds=DEFAULT_TIMEOUT_SECONDS, **args),))

    def objection(self, device: Device, reply: Reply, args: JsonObject) -> None:
        """A raw reply is the caller's to judge, envelope and all."""

    def output(self, device: Device, reply: Reply, args: JsonObject) -> str:
        return reply.text


def proxy_tool(device: Device, instruction: str) -> Tool:
    """Its arguments are those of `proxy_request`. No configured tool can have its name."""
    return Tool(
        name=f"proxy:{instruction}",
        description="",
        access=Access.WRITE,
        parameters={"type": "object", "additionalProperties": True},
        devices=(device.name,),
        action=_ProxyAction(_NO_POLICY),
    )
