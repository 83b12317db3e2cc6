"""The type variables of the classes that are generic in a model, as in `ScopedAdmin[Job]`."""

from typing import Any

from django.db.models import Model
from typing_extensions import TypeVar  # The one in `typing` has `default` only from Python 3.13.

from orchestrator.config.models import ConfigModel

# With the default, a subclass that names no model still passes mypy, but its objects are not checked.
M = TypeVar("M", bound=Model, default=Any)
C = TypeVar("C", bound=ConfigModel, default=Any)
