"""Jobs' output: stored once however often it is sent, with secrets masked, and only its head and tail."""

import json
import re
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.utils import timezone

from orchestrator.text import storable
from robots.models import Asset, Job, LogChunk, Status
from robots.tokens import job_token
from worker.spool import HEAD, TAIL

MASK = b"********"
SHORTEST_SECRET = 4  # Masking a shorter one would show it by what goes missing.
LAST_LINES = 15
LAST_BYTES = 3000


def _secrets(job: Job, nonce: str = "") -> list[bytes]:
    passwords = Asset.objects.filter(folder=job.folder_id).exclude(password="").values_list("password", flat=True)
    known = {job_token(job.pk, nonce) if nonce else "", *passwords, *json.loads(job.former_secrets or "[]")}
    # Also as print() shows them inside a dict, and as Windows ends their lines.
    spellings = {form for s in known for form in (s, json.dumps(s)[1:-1], repr(s)[1:-1], s.replace("\n", "\r\n"))}
    return sorted((text.encode() for text in spellings if len(text) >= SHORTEST_SECRET), key=len, reverse=True)


def _pattern(secrets: list[bytes]) -> re.Pattern[bytes]:
    return re.compile(b"|".join(map(re.escape, secrets)))


def masked(job: Job, data: Any) -> Any:
    secrets = _secrets(job)

    def mask(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(mask, value))
        return _pattern(secrets).sub(MASK, value.encode()).decode() if isinstance(value, str) else value

    return mask(data) if secrets else data


def keep_masking(folder_id: int, former_password: str) -> None:
    """Jobs that are running may have read a password that is being replaced."""
    unfinished = Job.objects.filter(folder=folder_id, status__in=[Status.RUNNING, Status.LOST])
    for job in unfinished.only("former_secrets"):
        secrets = json.dumps([*json.loads(job.former_secrets or "[]"), former_password])
        unfinished.filter(pk=job.pk).update(former_secrets=secrets)


def _settled_length(content: bytes, secrets: list[bytes]) -> int:
    """Where an end begins that the next bytes may turn into a secret."""
    places = range(max(0, len(content) - len(secrets[0])), len(content))
    unsure = (at for at in places if any(s != content[at:] and s.startswith(content[at:]) for s in secrets))
    cut = next(unsure, len(content))
    return next((m.start() for m in _pattern(secrets).finditer(content) if m.start() < cut < m.end()), cut)


@transaction.atomic
def append(job: Job, nonce: str, offset: int, content: bytes, *, final: bool) -> int:
    """Returns the offset from which the robot is to go on."""
    Job.objects.filter(pk=job.pk).update(active_at=timezone.now())  # Also keeps two senders apart.
    stored = job.log_chunks.order_by("-start").values_list("end", flat=True).first() or 0
    start, content = max(offset, stored), content[max(0, stored - offset) :]
    secrets = _secrets(job, nonce)
    content = content if final else content[: _settled_length(content, secrets)]
    if not content:
        return stored
    end = start + len(content)
    LogChunk.objects.create(job=job, start=start, end=end, content=_pattern(secrets).sub(MASK, content))
    if end > HEAD + TAIL:
        job.log_chunks.filter(start__gte=HEAD, end__lt=end - TAIL).delete()
    return end


def read(job: Job, after: int = 0) -> tuple[bytes, int]:
    """The log from an offset that an earlier call returned, and the offset for the next call."""
    chunks = list(job.log_chunks.filter(start__gte=after).order_by("start"))

    def parts(position: int) -> Iterator[bytes]:
        for chunk in chunks:
            if chunk.start > position:
                yield f"\n[{chunk.start - position:,} bytes left out]\n".encode()
            yield bytes(chunk.content)
            position = chunk.end

    return b"".join(parts(after)), chunks[-1].end if chunks else after


def last_lines(job: Job) -> str:
    chunks = job.log_chunks.order_by("-start").values_list("content", flat=True)[:LAST_LINES]
    tail = b"".join(bytes(chunk)[-LAST_BYTES:] for chunk in reversed(chunks))[-LAST_BYTES:]
    return str(storable("\n".join(tail.decode(errors="replace").strip().splitlines()[-LAST_LINES:])))
