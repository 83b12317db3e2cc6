"""The threads that every service runs beside its work: one stores its heartbeat, and one watches the server.

They use neither beat nor the broker, since they must notice when those are down.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import close_old_connections, connection

from orchestrator.celery import run_each
from orchestrator.incidents import alerts, sending
from orchestrator.services import availability, disk
from orchestrator.services.heartbeat import MAX_GAP, ServiceHeartbeat

logger = logging.getLogger(__name__)

WATCH_INTERVAL = timedelta(seconds=2)


def start(service: str, is_working: Callable[[], bool] = lambda: True, heartbeat_file: Path | None = None) -> None:
    # A silent robot is lost only if the web service was there to hear it, so that must beat often enough.
    max_gap = min(MAX_GAP, settings.LOST_AFTER / 2) if service == ServiceHeartbeat.WEB else MAX_GAP

    def beat() -> None:
        if not is_working():
            return
        ServiceHeartbeat.beat(service, max_gap)
        if heartbeat_file:
            heartbeat_file.touch()

    for name, step, interval in [("heartbeat", beat, max_gap / 3), ("watch", Watcher(service).check, WATCH_INTERVAL)]:
        threading.Thread(target=_repeat, args=[step, interval], name=name, daemon=True).start()


def _repeat(step: Callable[[], None], interval: timedelta) -> None:
    while True:
        try:
            close_old_connections()
            step()
        except Exception:
            logger.exception("The %s thread has failed, and tries again", threading.current_thread().name)
        time.sleep(interval.total_seconds())


class Watcher:
    def __init__(self, service: str) -> None:
        self._service = service
        self._senders: dict[int, threading.Thread] = {}  # The latest thread for each channel, by the channel's id.

    def check(self) -> None:
        steps = [partial(availability.report_down_services, self._service), self._deliver_if_nobody_else_does]
        # One service of each server is enough, and the reserve must be freed before anything is stored.
        if self._service == ServiceHeartbeat.WEB:
            steps = [disk.manage_reserve, disk.report_low_disks, *steps]
        run_each(steps)

    def _deliver_if_nobody_else_does(self) -> None:
        """Usually the scheduler announces alerts, and the poll service sends them."""
        if {ServiceHeartbeat.SCHEDULER, ServiceHeartbeat.POLL} <= ServiceHeartbeat.alive_services():
            return
        alerts.announce()
        for channel_id in sending.due_deliveries().values_list("channel", flat=True):
            self.start_sending(channel_id)

    def start_sending(self, channel_id: int) -> None:
        """Each channel gets a thread, so that one that hangs delays nothing else."""
        earlier = self._senders.get(channel_id)
        if earlier and earlier.is_alive():
            return
        self._senders[channel_id] = threading.Thread(target=_drain, args=[channel_id], name="alerts", daemon=True)
        self._senders[channel_id].start()


def _drain(channel_id: int) -> None:
    try:
        sending.drain(channel_id)
    except Exception:
        logger.exception("The alerts for channel %s could not be sent", channel_id)
    finally:
        connection.close()
