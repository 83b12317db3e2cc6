import json
import math
import re
from datetime import datetime
from itertools import islice
from typing import Any

from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder

from orchestrator.config.documents import MAX_VALUES

_TEXT_OR_OPENER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])', re.DOTALL)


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


def _refuse_swarm(content: bytes) -> None:
    """Before parsing, since an empty object of 3 bytes takes 70 in memory."""
    if content.count(b"{") + content.count(b"[") > MAX_VALUES:
        openers = (match for match in _TEXT_OR_OPENER.finditer(content) if match.lastindex)
        if any(islice(openers, MAX_VALUES, None)):
            raise ValidationError(f"It holds more than {MAX_VALUES:,} objects and lists.")


def parse_json(content: bytes | str) -> Any:
    if isinstance(content, bytes):
        _refuse_swarm(content)
    return json.loads(content, parse_constant=_finite, parse_float=_finite)
