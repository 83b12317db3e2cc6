"""Alerts about a trigger or a job, sent to the channels that the trigger names."""

from orchestrator.incidents import alerts
from orchestrator.incidents.models import Channel
from robots.models import Job, Status
from triggers.engine.models import Trigger, trigger_id_of


def alert_key(trigger: Trigger, topic: str) -> str:
    return f"{trigger.origin}:{topic}"


def alert(trigger: Trigger, topic: str, title: str, detail: str = "") -> None:
    """A trigger has at most one open alert on each topic."""
    link = trigger.get_absolute_url()
    alerts.open_alert(
        alert_key(trigger, topic), trigger.folder_id, title, detail, link=link, notify=trigger.notify.all()
    )


def resolve(trigger: Trigger, topic: str) -> None:
    alerts.resolve(alert_key(trigger, topic))


def forget_alerts(trigger: Trigger) -> None:
    """Closes the alerts of a trigger that is being deleted, without a message."""
    alerts.close_silently(_job_alert_key(trigger.origin), *alerts.open_keys(alert_key(trigger, "")))


def alert_about_job(job: Job, key: str, title: str, detail: str = "") -> None:
    alerts.open_alert(key, job.folder_id, title, detail, link=job.get_absolute_url(), notify=_channels_of(job))


def report_result(job: Job) -> None:
    """Opens an alert when a job has failed or is lost. The next clean end of its trigger or process resolves it."""
    key = _job_alert_key(job.origin or f"process:{job.process_id}")
    if job.is_expired_repeat and job.previous:
        # The earlier job raised no alert, because this repeat was going to follow.
        job = job.previous
    if job.ended_cleanly:
        alerts.resolve(key)
    elif job.status in {Status.FAILED, Status.LOST}:
        title = f"A job of {job.origin_name or job.process_name} {_what_happened(job)}"
        detail = "\n\n".join(filter(None, [f"{job}. {job.reason}", job.last_lines]))
        alert_about_job(job, key, title, detail)


def _what_happened(job: Job) -> str:
    if job.could_not_start:
        return "could not start"
    return "is lost" if job.status == Status.LOST else "failed"


def _job_alert_key(origin: str) -> str:
    return f"job:{origin}"


def _channels_of(job: Job) -> list[Channel]:
    if not job.origin:
        return []
    links = Trigger.notify.through.objects.filter(trigger=trigger_id_of(job.origin))
    return list(Channel.objects.filter(pk__in=links.values("channel")))
