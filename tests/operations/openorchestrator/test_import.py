"""The second import, on the day of the move. The first is tested against the real package, end to end."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest
from cryptography.fernet import Fernet
from django.core.management import call_command

from queues.models import Item

TABLES = """
    CREATE TABLE Triggers (
        id, trigger_name, process_name, process_path, process_args, is_git_repo, is_blocking, process_status
    );
    CREATE TABLE Single_Triggers (id, next_run DATETIME);
    CREATE TABLE Scheduled_Triggers (id, cron_expr, next_run DATETIME);
    CREATE TABLE Queue_Triggers (id, queue_name, min_batch_size);
    CREATE TABLE Constants (name, value);
    CREATE TABLE Credentials (name, username, password);
    CREATE TABLE Queues (
        id, queue_name, status, reference, created_date DATETIME,
        data, start_date DATETIME, end_date DATETIME, message, created_by
    );
"""


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def create(path, *references):
    key = uuid4().hex
    execute(path, TABLES)
    execute(path, f"INSERT INTO Triggers VALUES ('{key}', 't', 'p', '/srv/p.py', '', 0, 0, 'IDLE')")
    execute(path, f"INSERT INTO Queue_Triggers VALUES ('{key}', 'q', 1)")
    for reference in references:
        values = f"'{uuid4().hex}', 'q', 'NEW', '{reference}', '2027-01-01 08:00:00'"
        execute(path, f"INSERT INTO Queues (id, queue_name, status, reference, created_date) VALUES ({values})")


@pytest.fixture
def bring(world, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OpenOrchestratorKey", Fernet.generate_key().decode())

    def bring(path):
        call_command("import-openorchestrator", f"sqlite:///{path}", "--timezone", "UTC")
        return capsys.readouterr().out

    return bring


def statuses():
    return dict(Item.objects.values_list("reference", "status"))


@pytest.mark.parametrize("first", ["live.db", "copy.db"])
def test_what_was_done_or_deleted_there_meanwhile_is_not_done_here(bring, first):
    create("live.db", "done", "deleted", "waiting")
    shutil.copy("live.db", "copy.db")
    bring(first)
    execute("live.db", "UPDATE Queues SET status = 'DONE' WHERE reference = 'done'")
    execute("live.db", "DELETE FROM Queues WHERE reference = 'deleted'")
    bring("live.db")
    assert statuses() == {"done": "done", "waiting": "new"}


def test_another_database_of_the_same_name_deletes_nothing(bring, monkeypatch):
    create("live.db", "first")
    bring("live.db")
    Path("other").mkdir(), monkeypatch.chdir("other")
    create("live.db", "second")
    bring("live.db")
    assert statuses() == {"first": "new", "second": "new"}


def test_the_report_names_a_trigger_that_was_deleted_there(bring):
    create("live.db")
    warning = "The trigger 't' has been deleted there."
    assert warning not in bring("live.db")
    execute("live.db", "DELETE FROM Triggers")
    assert warning in bring("live.db")
