"""Jobs' output: stored once however often it is sent, with secrets masked, and only its head and tail."""

import json
from collections.abc import Iterator

from django.db import transaction
from django.utils import timezone

from orchestrator.text.strings import make_storable
from orchestrator.vault.masking import Masker
from robots.models import Asset, Job, LogChunk
from robots.tokens import job_token
from worker.protocol.logs import LOG_HEAD_SIZE, LOG_TAIL_SIZE

MIN_SECRET_LENGTH = 4  # Masking a shorter secret would reveal it, by what is missing from ordinary words.
LAST_LINES = 15
LAST_BYTES = 3000


def masker_for(job: Job, nonce: str = "") -> Masker:
    """Masks the passwords that the job can read or could read earlier. Given the nonce, it masks its token too."""
    passwords = Asset.objects.filter(folder=job.folder_id).exclude(password="").values_list("password", flat=True)
    token = job_token(job.pk, nonce) if nonce else ""
    return Masker([token, *passwords, *json.loads(job.former_secrets or "[]")], min_length=MIN_SECRET_LENGTH)


@transaction.atomic
def append(job: Job, nonce: str, offset: int, content: bytes, *, final: bool) -> int:
    """Returns the offset from which the robot is to go on."""
    Job.objects.filter(pk=job.pk).update(active_at=timezone.now())  # Also keeps two senders apart.
    stored = job.log_chunks.order_by("-start").values_list("end", flat=True).first() or 0
    start, content = max(offset, stored), content[max(0, stored - offset) :]
    masker = masker_for(job, nonce)
    content = content if final else content[: masker.safe_length(content)]
    if not content:
        return stored
    end = start + len(content)
    LogChunk.objects.create(job=job, start=start, end=end, content=masker.mask_bytes(content))
    if end > LOG_HEAD_SIZE + LOG_TAIL_SIZE:
        job.log_chunks.filter(start__gte=LOG_HEAD_SIZE, end__lt=end - LOG_TAIL_SIZE).delete()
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
    return str(make_storable("\n".join(tail.decode(errors="replace").strip().splitlines()[-LAST_LINES:])))
