"""What goes wrong. A fault returns at once where it can, so the next may strike before recovery."""

import signal
import time
from contextlib import suppress
from functools import partial

import psutil

from tests.chaos.stage import LOST_AFTER, ROBOTS


def kill_part(part, stage, chance):
    with suppress(StopIteration, psutil.NoSuchProcess):  # It is still down from the last time.
        stage.running[chance.choice(stage.ports)].part(part).kill()
    if part == "worker.cli":
        stage.deaths["local"].append(time.time())


def kill_server(stage, chance):
    stage.running[chance.choice(stage.ports)].kill_all()
    stage.deaths["local"].append(time.time())


def kill_robot(stage, chance):
    stage.running[name := chance.choice(ROBOTS)].end(signal.SIGKILL)
    stage.deaths[name].append(time.time())


def crash_postgres(stage, chance):
    stage.postgres.process.send_signal(signal.SIGQUIT)  # No checkpoint: it has to recover from its log.
    stage.postgres.process.wait()
    stage.postgres.start()


def empty_broker_folder(stage, chance):
    for path in (stage.site.home / "broker").rglob("*"):
        if path.is_file() and not path.name.startswith("robot-"):
            path.unlink(missing_ok=True)


def faults_for(stage):
    faults = {f"kill -9 {part}": partial(kill_part, part) for part in ("web", "clock", "poll")}
    faults["kill -9 a whole server"] = kill_server
    faults["drop mail connections"] = lambda stage, chance: stage.mail_proxy.cut_for(2)
    if stage.embedded:
        return faults | {"kill -9 a robot": partial(kill_part, "worker.cli"), "empty the broker": empty_broker_folder}
    return faults | {
        "kill -9 a robot": kill_robot,
        "cut a robot off": lambda stage, chance: stage.proxies[chance.choice(ROBOTS)].cut_for(LOST_AFTER + 4),
        "flush Redis": lambda stage, chance: stage.redis.client.flushall(),
        "restart Redis": lambda stage, chance: stage.redis.restart(),
        "restart PostgreSQL": lambda stage, chance: stage.postgres.restart(),
        "crash PostgreSQL": crash_postgres,
    }
