from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse

from orchestrator.db.blobs import download


def export_actions(name: str, export: Callable[[QuerySet[Any], str], bytes]) -> dict[str, Any]:
    """Actions on a list's selection, which is already limited to what the viewer may see."""

    def respond(ending: str, _: Any, request: HttpRequest, rows: QuerySet[Any]) -> StreamingHttpResponse:
        # Without the mark, Excel reads a double-clicked CSV file in the machine's code page.
        content = (b"\xef\xbb\xbf" if ending == "csv" else b"") + export(rows, ending)
        return download([content], f"{name}.{ending}", len(content))

    return {
        f"export_{end}": (partial(respond, end), f"export_{end}", f"Export as {end.upper()}") for end in ("xlsx", "csv")
    }
