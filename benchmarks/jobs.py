"""How soon a script starts, and how many start in a second."""

import random
import time
from datetime import UTC, datetime
from statistics import median

from celery import Celery

from tests.support.waiting import wait_for

CALLS = 60
FIRINGS = 25
BURST = 400
TRIGGERS = 1000


def _sender(bench, site):
    app = Celery(broker=bench.redis.url)
    return lambda: app.send_task("run", site.stamps.command)


def _median_delay(start, stamps):
    delays, pauses = [], random.Random(1)
    for count in range(1, CALLS + 6):
        asked = time.time()
        start()
        delays.append(stamps.wait(count)[-1] - asked)
        time.sleep(pauses.uniform(0.1, 0.15))  # Out of step with any polling, and after the job has ended.
    return 1000 * median(delays[5:])


def latency(bench):
    with bench.plain_celery() as site:
        baseline = _median_delay(_sender(bench, site), site.stamps)
    yield f"plain Celery {baseline:.1f} ms"
    for name, embedded, goal in (("PostgreSQL and Redis", False, 5), ("embedded", True, 10)):
        with bench.product(embedded) as site:
            ours = _median_delay(lambda: site.run("tiny"), site.stamps)
        yield f"{name} {ours:.1f} ms, {ours / baseline:.1f}x (goal: at most {goal}x)"


def measure_lateness(site):
    """In milliseconds, for each firing of a one-second trigger."""
    before, name = len(site.stamps.read()), f"clock-{time.time()}"
    site.post(
        "/triggers",
        {"name": name, "process": "tiny", "max_runs": FIRINGS, "max_concurrent": 0, "schedule": {"interval": "1s"}},
    )
    stamps = site.stamps.wait(before + FIRINGS)[before:]
    due = [datetime.fromisoformat(event["at"]).timestamp() for event in site.events(name)]
    return [1000 * (stamp - at) for stamp, at in zip(stamps, due, strict=True)]


def lateness(bench):
    with bench.plain_celery() as site:
        first = site.beat(FIRINGS, 1)
        baseline = median(1000 * (stamp - first - n) for n, stamp in enumerate(site.stamps.wait(FIRINGS)[:FIRINGS]))
    with bench.product() as site:
        delays = measure_lateness(site)
    ours = median(delays)
    yield f"django-celery-beat {baseline:.1f} ms"
    yield f"ours {ours:.1f} ms, earliest {min(delays):.1f} ms, {ours / baseline:.1f}x (goal: at most 5x, never early)"


def _rate(start, stamps):
    began = time.time()
    for _ in range(BURST):
        start()
    return BURST / (max(stamps.wait(BURST)) - began)


def burst(bench):
    with bench.plain_celery() as site:
        baseline = _rate(_sender(bench, site), site.stamps)
    with bench.product() as site:
        ours = _rate(lambda: site.run("tiny"), site.stamps)
    yield f"plain Celery {baseline:.0f} a second; ours {ours:.1f}, 1/{baseline / ours:.1f} (goal: at least 1/6)"


def thousand_triggers(bench):
    with bench.plain_celery() as site:
        due = site.beat(TRIGGERS, 0)
        baseline = max(site.stamps.wait(TRIGGERS)[:TRIGGERS]) - due
    with bench.product() as site:
        due = int(time.time()) + 45
        once = {"once": datetime.fromtimestamp(due, UTC).isoformat()}
        site.apply(triggers=[{"name": f"t{n}", "process": "tiny", "schedule": once} for n in range(TRIGGERS)])
        assert time.time() < due - 2, "Saving the triggers took too long."
        time.sleep(due - time.time())
        wait_for(lambda: site.get("/jobs", limit=1)["count"] == TRIGGERS, 120)
        ours = time.time() - due
    yield f"django-celery-beat {baseline:.1f} s; ours {ours:.2f} s, 1/{baseline / ours:.1f} (goal: at most 1/4)"
