"""Finds the kinds of trigger in this app. A kind is a sub-package that has a module named `source`."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

PACKAGES = sorted(f"triggers.{path.parent.name}" for path in Path(__file__).parent.glob("*/source.py"))


def import_from_each(module: str) -> list[ModuleType]:
    """Imports the module of this name, such as "admin", from each kind that has one."""
    names = [f"{package}.{module}" for package in PACKAGES]
    return [import_module(name) for name in names if find_spec(name)]
