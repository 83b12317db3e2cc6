"""The clock and poll services load a large library only when they use it, since each costs memory."""

import subprocess
import sys

LIST_MODULES = """
import sys, django
django.setup()
from orchestrator.celery import app
app.loader.import_default_modules()
print(*sys.modules)
"""
LARGE = {
    "apprise",
    "holidays",
    "httpx",
    "imapclient",
    "jsonschema",
    "ninja",
    "openpyxl",
    "pydantic",
    "rich",
    "sqlalchemy",
}


def test_an_idle_service_loads_no_large_library(monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "orchestrator.settings")
    result = subprocess.run([sys.executable, "-c", LIST_MODULES], capture_output=True, text=True, check=True)
    modules = set(result.stdout.split())
    assert "triggers.tasks" in modules
    assert modules & LARGE == set()
