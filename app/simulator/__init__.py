"""A simulated bench and a stand-in model, over real HTTP."""

from app.simulator.bench import Camera, Led, Plc
from app.simulator.echo import Echo, PlainEcho
from app.simulator.exchange import Received, Reply
from app.simulator.kinds import Commandline, Lwm2m, Mqtt, Socket
from app.simulator.model.request import ModelRequest
from app.simulator.model.steps import Call, Held, Raw, RawStream, Slow
from app.simulator.pump import Pump
from app.simulator.shifu import HttpDevice, OpcuaDevice, PlainDevice
from app.simulator.simulator import Simulator

__all__ = [
    "Call",
    "Camera",
    "Commandline",
    "Echo",
    "Held",
    "HttpDevice",
    "Led",
    "Lwm2m",
    "ModelRequest",
    "Mqtt",
    "OpcuaDevice",
    "PlainDevice",
    "PlainEcho",
    "Plc",
    "Pump",
    "Raw",
    "RawStream",
    "Received",
    "Reply",
    "Simulator",
    "Slow",
    "Socket",
]
