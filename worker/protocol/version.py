"""The version of the installed product, which a robot reports to the server."""

from importlib.metadata import version

VERSION = version("robot-orchestrator")
