"""Small pieces of markup. Whatever they are given is escaped."""

from datetime import datetime, timedelta
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import SafeString

from orchestrator.times.notation import format_duration

TONES = {
    **dict.fromkeys(["succeeded", "online", "done", "started", "queued", "valid", "working", "matches"], "good"),
    **dict.fromkeys(["running", "busy", "in_progress"], "active"),
    **dict.fromkeys(["pending", "waiting", "maintenance", "expired", "interrupted", "overdue", "paused"], "warn"),
    **dict.fromkeys(["failed", "lost", "offline", "abandoned", "failing", "system_failure", "business_failure"], "bad"),
}


def tone(status: str) -> str:
    return TONES.get(status, "plain")


def badge(status: str, title: str = "") -> SafeString:
    return format_html('<span class="badge {}" title="{}">{}</span>', tone(status), title, status.replace("_", " "))


def yes_or_no(value: object) -> str:
    """The theme shows a plain "no" as a red cross, which reads as a fault."""
    return "Yes" if value else "No"


def link(target: Any, text: object = None) -> SafeString:
    url = target if isinstance(target, str) else target.get_absolute_url()
    return format_html('<a class="link" href="{}">{}</a>', url, target if text is None else text)


def list_url(model: Any, **filters: object) -> str:
    url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
    return f"{url}?{urlencode({name: str(value) for name, value in filters.items()})}" if filters else url


def local_time(at: datetime | None) -> str:
    """In the viewer's zone, and without the date if it is today."""
    if at is None:
        return "-"
    local = timezone.localtime(at)
    short = f"{local:%H:%M:%S}" if local.date() == timezone.localdate() else f"{local:%Y-%m-%d %H:%M}"
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', local.isoformat(), f"{local:%A %Y-%m-%d %H:%M:%S %Z}", short
    )


def duration(length: timedelta | None) -> str:
    if length is None:
        return "-"
    return f"{length.total_seconds():.1f}s" if length < timedelta(seconds=10) else format_duration(length)


def page(request: HttpRequest, template: str, title: str, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, template, admin.site.each_context(request) | {"title": title} | context)
