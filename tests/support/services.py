"""Private PostgreSQL and Redis servers on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import psycopg2
import redis

from tests.support.waiting import free_port, is_listening, wait_for

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
DEBIAN_PACKAGES = {
    "initdb": "postgresql",
    "redis-server": "redis-server",
    "chromium": "chromium",
    "dovecot": "dovecot-imapd dovecot-pop3d",
    "git": "git",
}


def find_program(name):
    places = [*os.get_exec_path(), "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    return shutil.which(name, path=os.pathsep.join(map(str, places)))


def require(name):
    """Skips the test where the program is missing, except in CI."""
    if path := find_program(name):
        return path
    import pytest

    message = f"{name} is missing. Install it with: sudo apt-get install {DEBIAN_PACKAGES[name]}"
    return pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)


class Service:
    stop_signal = signal.SIGTERM

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()


class Postgres(Service):
    stop_signal = signal.SIGINT

    def __init__(self, durable=False):
        initdb = Path(require("initdb")).resolve()
        self.program, self.port, self.durable = initdb.with_name("postgres"), free_port(), durable
        self.folder = Path(tempfile.mkdtemp(prefix="orchestrator-postgres-"))
        self.options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if IS_ROOT:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"
        arguments = ["-D", self.folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.run([initdb, *arguments], check=True, **self.options)

    def start(self):
        settings = ["-c", "max_connections=300", "-c", f"fsync={'on' if self.durable else 'off'}"]
        place = ["-D", self.folder, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen([self.program, *place, *settings], **self.options)
        wait_for(self._answers)

    def _answers(self):
        try:
            return self.execute("SELECT 1")
        except psycopg2.OperationalError:
            return False

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, url=None):
        with closing(psycopg2.connect(url or self.url())) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, template="template1"):
        name = f"db_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


class Redis(Service):
    def __init__(self):
        self.program, self.port, self.password = require("redis-server"), free_port(), uuid.uuid4().hex
        self.folder = Path(tempfile.mkdtemp(prefix="orchestrator-redis-"))
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        configuration = self.folder / "redis.conf"
        configuration.write_text(f'bind 127.0.0.1\nport {self.port}\nsave ""\nrequirepass {self.password}\n')
        self.process = subprocess.Popen([self.program, configuration], cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port))
