"""The `orchestrator-robot` command."""

import argparse
import logging
import os
import signal
import sys
import threading
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from worker import parent_watchdog
from worker.client import Client
from worker.errors import Refused, Unreachable
from worker.protocol.version import VERSION
from worker.robot import Robot

SETTINGS_FILE = "robot.toml"


def parse_arguments() -> argparse.Namespace:
    default_home = platformdirs.user_data_dir("robot-orchestrator-robot", appauthor=False)
    parser = argparse.ArgumentParser(
        prog="orchestrator-robot",
        description="Runs a robot. Its token comes from ORCHESTRATOR_ROBOT_TOKEN,\n"
        f'or from a line token = "..." in {SETTINGS_FILE} in its home.',
        epilog="example:\n  orchestrator-robot --url https://robots.example.com",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--url", help=f"the server; by default url in {SETTINGS_FILE}")
    parser.add_argument(
        "--home",
        type=Path,
        default=os.environ.get("ORCHESTRATOR_ROBOT_HOME") or default_home,
        help="for its settings, caches and unsent logs; by default ORCHESTRATOR_ROBOT_HOME or %(default)s",
    )
    parser.add_argument("--version", action="version", version=VERSION)
    return parser.parse_args()


def make_robot(url: str | None, home: Path) -> Robot:
    path = home / SETTINGS_FILE
    try:
        saved = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise Refused(f"{path} cannot be read: {error}") from None
    token = str(os.environ.pop("ORCHESTRATOR_ROBOT_TOKEN", "") or saved.get("token", "")).strip()
    url = url or str(saved.get("url", ""))
    if not token:
        raise Refused("Set ORCHESTRATOR_ROBOT_TOKEN. The server makes one: orchestrator token --robot NAME")
    if not (token.isascii() and token.isprintable()):
        raise Refused("The token has characters that no token has. Copy it again.")
    try:
        address = urlsplit(url)
        is_valid = address.scheme in {"http", "https"} and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise Refused("Give the server's address with --url, starting with http:// or https://.")
    ready_file = os.environ.pop("ORCHESTRATOR_ROBOT_READY_FILE", "")
    return Robot(Client(url, token), home, Path(ready_file) if ready_file else None)


def main() -> None:
    arguments = parse_arguments()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if parent_watchdog.VARIABLE not in os.environ:
        logging.getLogger("worker").setLevel(logging.INFO)
    status = 0
    try:
        robot = make_robot(arguments.url, arguments.home.expanduser().absolute())
        parent_watchdog.watch(robot.cut_short)
        for number in (signal.SIGINT, signal.SIGTERM):
            # On a thread, since the code that the signal interrupts may hold the locks that this needs.
            signal.signal(number, lambda *_: threading.Thread(target=robot.drain, daemon=True).start())
        robot.run()
    except Unreachable:
        pass  # Asked to end before the server had answered.
    except (Refused, OSError) as error:
        sys.stderr.write(f"Error: {error}\n")
        status = 1
    sys.stderr.flush()
    os._exit(status)  # Celery's own way out waits for a broker that may be gone.


if __name__ == "__main__":
    main()
