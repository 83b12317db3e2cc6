import json
import math
from datetime import datetime
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder


class Encoder(DjangoJSONEncoder):
    def default(self, o: Any) -> Any:
        return o.isoformat(timespec="microseconds") if isinstance(o, datetime) else super().default(o)


def as_plain_json(value: Any) -> Any:
    """With times, decimals and ids spelled as the API spells them."""
    return json.loads(json.dumps(value, cls=Encoder))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def parse_json(content: bytes | str) -> Any:
    return json.loads(content, parse_constant=_finite, parse_float=_finite)
