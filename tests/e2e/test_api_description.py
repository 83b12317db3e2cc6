import subprocess

from tests.support.site import BIN

CONFIGURATION = """
headers = { Authorization = "Bearer ${TOKEN}" }
parameters = { "path.name" = "0", "path.job_id" = 1, "path.item_id" = 1, "path.event_id" = 1 }
"""


def test_no_request_that_schemathesis_makes_up_gets_a_500_or_an_undescribed_answer(production):
    site = production
    site.apply(
        **{name: [{"name": "0"}] for name in ("queues", "groups", "robots", "calendars", "assets", "folders")},
        processes=[{"name": "0", "command": ["true"]}],
        triggers=[{"name": "0", "process": "0", "schedule": {"cron": "0 0 1 1 *"}}],
    )
    site.up("--no-robot")
    site.post("/triggers/0/test")
    site.post("/queues/0/items", {})
    # No path or host that it makes up is ever visited: polls are held, and the routes that name hosts are left out.
    site.post("/holds", {"name": "Test"})
    (site.folder / "schemathesis.toml").write_text(CONFIGURATION)
    options = [
        *("--checks", "not_a_server_error,response_schema_conformance"),
        *("--exclude-path-regex", "/connections|/mailboxes|/channels|/holds/.*/end"),
        *("--phases", "fuzzing", "--max-examples", "10", "--seed", "1", "--generation-database", "none"),
        *("--suppress-health-check", "all", "--exclude-method", "DELETE"),
    ]
    result = subprocess.run(
        [BIN / "schemathesis", "run", f"{site.url}/api/v1/openapi.json", *options],
        cwd=site.folder,
        env=site.outside | {"TOKEN": site.token},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
