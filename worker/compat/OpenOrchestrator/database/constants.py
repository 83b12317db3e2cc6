"""The objects in which OpenOrchestrator returns constants and credentials."""

from dataclasses import dataclass, field


@dataclass
class Constant:
    name: str
    value: str


@dataclass
class Credential:
    name: str
    username: str
    password: str = field(repr=False)
