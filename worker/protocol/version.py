from importlib.metadata import version

VERSION = version("robot-orchestrator")
