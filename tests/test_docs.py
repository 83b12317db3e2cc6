"""The manual's examples apply, and its links lead somewhere."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from orchestrator.access.caller import Caller
from robots import publishing
from tests.support.world import apply

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SECRETS = {
    "SIGNING_SECRET": "whsec_c2VjcmV0",
    "CRM_DATABASE_URL": "postgresql://db.example.com/crm",
    "OPERATIONS_ALERT_URL": "jsons://example.com/rpa",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_yaml_applies_from_top_to_bottom(page, world, monkeypatch, tmp_path):
    # Saving these triggers would otherwise call the examples' mail server and list their folders.
    monkeypatch.setattr("mailwatch.cursors._ask_server", lambda *_: None)
    monkeypatch.setattr("triggers.file.watching._try_baseline", lambda *_: None)
    (tmp_path / "main.py").touch()
    publishing.publish(Caller.command_line(), "invoices", "1.4", publishing.archive_of(tmp_path))

    for block in (text for language, text in FENCE.findall(page.read_text("utf-8")) if language == "yaml"):
        for name in re.findall(r"\{env: (\w+)\}", block):
            monkeypatch.setenv(name, SECRETS.get(name, "a-secret"))
        assert apply(block)
        assert not apply(block)


@each_page
def test_its_links_lead_somewhere(page):
    for link in map(urlsplit, re.findall(r"\]\(([^)\s]+)\)", prose(page))):
        if not link.scheme:
            target = page.parent / link.path if link.path else page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors(target), link.geturl()
