"""How a trigger is shown in a table, on its own page and on the dashboard."""

from collections import defaultdict
from typing import Any

from django.db.models import OuterRef, Subquery
from django.db.models.functions import JSONArray
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from orchestrator.console import display
from robots.models import Job
from triggers.engine import sources, status
from triggers.engine.models import Trigger

STRIP_LENGTH = 10


def with_display(rows: list[Any]) -> list[Any]:
    """Gives each trigger `shown`, `rule_shown`, `badges` and `strip`, in a fixed number of queries."""
    # One index lookup for each of the ten, however long a trigger's history is.
    newest = Job.objects.filter(origin=status.origin_of(OuterRef("pk"))).order_by("-pk").values("pk")
    latest = JSONArray(*(Subquery(newest[n : n + 1]) for n in range(STRIP_LENGTH)))
    triggers = status.load_by_kind(rows, latest_jobs=latest)
    results = defaultdict(list)
    job_ids = [job_id for trigger in triggers for job_id in vars(trigger)["latest_jobs"] if job_id]
    for origin, *job in Job.objects.filter(pk__in=job_ids).order_by("pk").values_list("origin", "pk", "status"):
        results[origin].append(job)
    jobs_url = display.list_url(Job)
    for row, trigger, shown in zip(rows, triggers, status.summarize(triggers), strict=True):
        row.kind_label = sources.by_kind()[row.kind].label
        row.whole, row.shown, row.badges = trigger, shown, status_badges(shown)
        row.strip = strip(results[row.origin], jobs_url)
        # Else "At 09:00" would stand beside a next run at 08:00, unexplained.
        zone = other_zone(trigger) if trigger.kind == "schedule" else ""
        row.rule_shown = (
            format_html('{} <span class="faint zone">{}</span>', shown["rule"], zone) if zone else shown["rule"]
        )
    return rows


def other_zone(trigger: Trigger) -> str:
    """The name of its zone, if the clock there differs from the viewer's."""
    now = timezone.now()
    return "" if now.astimezone(trigger.zone).utcoffset() == timezone.localtime(now).utcoffset() else trigger.timezone


def status_badges(shown: status.Summary) -> str:
    overdue = display.badge("overdue") if shown["overdue"] else ""
    return format_html("{} {}", display.badge(shown["status"], shown["last_error"] or ""), overdue)


def strip(jobs: list[Any], jobs_url: str) -> str:
    """A page has 500 of these marks. They hold no user's text, so they are not escaped one by one."""
    links = "".join(
        f'<a href="{jobs_url}{pk}/change/" class="{display.tone(status)}" title="Job {pk}: {status}"></a>'
        for pk, status in jobs
    )
    return SafeString(f'<span class="strip">{links}</span>') if jobs else "-"
