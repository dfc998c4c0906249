# ruff: noqa: F841 (emulate() reads the local variables that seem unused)
from typing import Annotated

from pydantic import Field

from devicegate import Refused, emulate


class SmartHome:
    def __init__(self) -> None:
        # The session keeps these from one message to the next.
        self.lights = "off"
        self.thermostat = 20
        self.alarm = "disarmed"

    def handle(self, query: str) -> str:
        if self.is_question(query):
            return self.answer(query)
        if self.is_command(query):
            return self.execute(query)
        return "I can tell you about the lights, the thermostat and the alarm, or change them."

    def is_question(self, query: str) -> bool:
        return emulate()

    def is_command(self, query: str) -> bool:
        """Does the query ask for a change to the lights, the thermostat or the alarm?"""
        return emulate()

    def answer(self, query: str) -> str:
        """Answer the question about the home, in one sentence."""
        tool1 = self.get_states
        return emulate()

    def execute(self, command: str) -> str:
        """Carry out the command, and say in one sentence what was done."""
        states = self.get_states()
        tool1 = self.start_lights
        tool2 = self.stop_lights
        tool3 = self.set_thermostat
        tool4 = self.set_alarm
        return emulate()

    def get_states(self) -> dict[str, str | int]:
        """Read the lights, the thermostat in °C and the alarm."""
        return {"lights": self.lights, "thermostat": self.thermostat, "alarm": self.alarm}

    def start_lights(self) -> None:
        self.lights = "on"

    def stop_lights(self) -> None:
        self.lights = "off"

    def set_thermostat(self, celsius: Annotated[int, Field(ge=5, le=30)]) -> None:
        self.thermostat = celsius

    def set_alarm(self, armed: bool) -> None:
        """Arm or disarm the alarm."""
        if armed and self.lights == "on":
            raise Refused("The lights are on, so someone may be at home.")
        self.alarm = "armed" if armed else "disarmed"
