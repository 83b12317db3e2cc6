"""Four takers take and finish queue items."""

import subprocess
import sys
import time

TAKERS = 4
ITEMS = 2000
# Each waits for a line on its input, so that starting Python is not measured.
OURS = f"""
from itertools import islice
from robot_orchestrator_sdk import job
print(flush=True), input()
for item in islice(job.items("q"), {ITEMS // TAKERS}):
    with item:
        print(item.id)
"""
CONNECT = """
import sys
from OpenOrchestrator.database import base, db_util
from OpenOrchestrator.database.queues import QueueStatus
db_util.connect(sys.argv[1])
"""
FILL = f"""{CONNECT}
base.Base.metadata.create_all(db_util._connection_engine)
db_util.bulk_create_queue_elements("q", ("r",) * {ITEMS}, ("d",) * {ITEMS})
"""
THEIRS = f"""{CONNECT}
print(flush=True), input()
while element := db_util.get_next_queue_element("q"):
    print(element.id)
    db_util.set_queue_element_status(element.id, QueueStatus.DONE)
"""


def _race(command, environment=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    takers = [subprocess.Popen(command, env=environment, bufsize=0, pipesize=2**20, **pipes) for _ in range(TAKERS)]
    for taker in takers:
        taker.stdout.readline()
    began = time.monotonic()
    for taker in takers:
        taker.stdin.write(b"\n")
    taken = [line for taker in takers for line in taker.communicate()[0].split()]
    seconds, distinct = time.monotonic() - began, len(set(taken))
    assert distinct == ITEMS, distinct
    return distinct / seconds, len(taken) - distinct


def take_and_finish(bench):
    python = bench.environment_with("OpenOrchestrator==3.0.0", "psycopg2-binary") / "python"
    url = bench.postgres.new_database().replace("postgresql:", "postgresql+psycopg2:")
    subprocess.run([python, "-c", FILL, url], check=True)
    baseline, doubles = _race([python, "-c", THEIRS, url])
    yield f"OpenOrchestrator {baseline:.0f} a second, with {doubles} handed out again"
    for length in (ITEMS, 1_000_000):
        with bench.site() as site:
            site.apply(queues=[{"name": "q"}])
            site.up("--no-robot")
            site.post("/queues/q/items", {})
            bench.multiply(site, "queues_item", length - 1, uid="gen_random_uuid()")
            bench.postgres.execute("CHECKPOINT")
            environment = site.outside | {"ORCHESTRATOR_URL": site.url, "ORCHESTRATOR_TOKEN": site.token}
            ours, doubles = _race([sys.executable, "-c", OURS], environment)
        yield f"ours, of {length:,}: {ours:.0f} a second, {doubles} again, {ours / baseline:.2f}x (goal: at least 1x)"
