from typing import Any

from django import template
from django.template.loader import render_to_string

from orchestrator.console import display, rows

register = template.Library()
for name in ("badge", "link", "local_time", "duration", "tone"):
    register.filter(name, getattr(display, name))


@register.simple_tag(takes_context=True)
def show_panel(context: template.RequestContext, panel: Any) -> str:
    return render_to_string(panel.template, panel.context, context.request)


@register.simple_tag
def choices_of(changelist: Any, list_filter: Any) -> list[dict[str, Any]]:
    return list(list_filter.choices(changelist))


@register.inclusion_tag("console/rows.html", takes_context=True)
def table_of(context: template.RequestContext, changelist: Any) -> dict[str, Any]:
    return {"has_add_permission": context["has_add_permission"], **rows.table_of(changelist)}
