"""The rows of a list. The theme's own take several times as long, and live lists are fetched every few seconds."""

from collections.abc import Iterator
from typing import Any

from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.templatetags.admin_urls import add_preserved_filters
from django.contrib.admin.utils import lookup_field
from django.utils.html import conditional_escape, format_html
from django.utils.safestring import SafeString
from unfold.admin import checkbox
from unfold.templatetags.unfold_list import result_headers
from unfold.utils import display_for_field, display_for_value

CHECKBOX = "action_checkbox"


def table_of(changelist: Any) -> dict[str, Any]:
    headers = list(result_headers(changelist))
    openings = {
        name: format_html(
            '<td class="field-{}" data-label="{}">', name, "Select" if name == CHECKBOX else header["text"]
        )
        for name, header in zip(changelist.list_display, headers, strict=True)
    }
    return {
        "cl": changelist,
        "result_headers": headers,
        "num_sorted_fields": sum(bool(header.get("sorted")) for header in headers),
        "rows": [SafeString("".join(_cells(changelist, row, openings))) for row in changelist.result_list],
    }


def _cells(changelist: Any, row: Any, openings: dict[str, SafeString]) -> Iterator[str]:
    for name, opening in openings.items():
        yield f"{opening}{conditional_escape(_content(changelist, row, name))}</td>"


def _content(changelist: Any, row: Any, name: str) -> str:
    if name == CHECKBOX:
        box = '<input type="checkbox" name="{}" value="{}" class="{}" aria-label="Select record">'
        return format_html(box, ACTION_CHECKBOX_NAME, row.pk, checkbox.attrs["class"])
    field, _, value = lookup_field(name, row, changelist.model_admin)
    is_plain = field is None or field.auto_created or field.is_relation
    content = display_for_value(value, "-") if is_plain else display_for_field(value, field, "-")
    if name not in (changelist.list_display_links or ()):
        return content
    filters = {"preserved_filters": changelist.preserved_filters, "opts": changelist.opts}
    url = add_preserved_filters(filters, changelist.url_for_result(row))
    return format_html('<a class="opens" href="{}">{}</a>', url, content)
