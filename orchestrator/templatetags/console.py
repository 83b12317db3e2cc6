"""The template tags and filters of the console.

This module must not import `unfold.admin`, even indirectly. That module renders a widget while it is
being imported, which makes Django import every template tag library.
"""

from collections.abc import Mapping

from django import template
from django.template.loader import render_to_string

from orchestrator.console import display

register = template.Library()

register.filter("badge", display.badge)
register.filter("duration", display.duration)
register.filter("link", display.link)
register.filter("local_time", display.local_time)
register.filter("tone", display.tone)
register.simple_tag(display.form_key)


@register.simple_tag(takes_context=True)
def render_panel(context: template.RequestContext, template_name: str, panel_context: Mapping[str, object]) -> str:
    """Renders a panel with only its own context, so that the page's variables cannot affect it."""
    return render_to_string(template_name, panel_context, context.request)
