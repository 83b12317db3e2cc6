"""One seeded run: events go in while faults strike, then the server is left to catch up by itself."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx

from tests.chaos.faults import faults_for
from tests.chaos.stage import Stage
from tests.chaos.traffic import Traffic
from tests.chaos.verdict import Verdict
from tests.support.waiting import wait_for

SECONDS_PER_FAULT = 3
END_AHEAD = timedelta(seconds=3)  # so that the change is saved before the end that it names
MIX = ("queue", "queue", "queue", "webhook", "file", "mail")


def run(folder, *, events, faults, seed, embedded=False, say=lambda text: None):
    with Stage(folder, embedded) as stage, ThreadPoolExecutor() as pool:
        traffic, chance, began = Traffic(stage), random.Random(seed), time.monotonic()
        traffic.set_up()
        sending = pool.submit(_send, traffic, events, faults * SECONDS_PER_FAULT)
        kinds, turn = faults_for(stage), []
        for number in range(1, faults + 1):
            time.sleep(chance.uniform(0.2, 1.8) * SECONDS_PER_FAULT)  # The pace of the faults, not a wait.
            # On a slow machine the faults would otherwise be over before most events are sent.
            share = events * (number - 1) / faults
            wait_for(lambda share=share: stage.revive() or sending.done() or len(traffic.sent) >= share, 600, 0.2)
            turn = turn or chance.sample(list(kinds), len(kinds))
            say(f"{time.monotonic() - began:5.0f} s, {len(traffic.sent)} sent, fault {number}: {turn[-1]}")
            kinds[turn.pop()](stage, chance)
            stage.revive()
        wait_for(lambda: stage.revive() or (sending.done() and stage.site.is_healthy()), 1800, every=0.5)
        sending.result()
        stage.site.call("PATCH", "/triggers/schedule", {"ends_at": (datetime.now(UTC) + END_AHEAD).isoformat()})
        with suppress(TimeoutError):  # The verdict names what is left.
            wait_for(lambda: stage.revive() or _is_at_rest(stage, traffic), 120 + events / 10, every=1)
        return Verdict(stage, traffic)


def _send(traffic, events, seconds):
    began = time.monotonic()
    for number in range(events):
        time.sleep(max(0, began + seconds * number / events - time.monotonic()))
        traffic.send(MIX[number % len(MIX)])


def _is_at_rest(stage, traffic):
    site = stage.site
    with suppress(httpx.TransportError):
        counts = site.get("/queues/q")["counts"]
        waiting = [
            site.get("/events", trigger=kind, outcome="waiting", limit=1)["count"] for kind in {*MIX, "schedule"}
        ]
        active = [site.get("/jobs", status=status, limit=1)["count"] for status in ("pending", "running")]
        is_offline = any(robot["status"] == "offline" for robot in site.get("/robots")["items"])
        return not any([counts["new"], counts["in_progress"], *waiting, *active, is_offline]) and _all_noticed(
            site, traffic
        )


def _all_noticed(site, traffic):
    if site.get("/triggers/schedule")["status"] != "completed":
        return False
    sent = Counter(name.partition("-")[0] for name in traffic.sent)
    return all(site.get("/events", trigger=kind, limit=1)["count"] >= sent[kind] for kind in ("mail", "file"))
