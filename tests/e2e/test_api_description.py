import subprocess

from tests.support.site import BIN


def test_no_request_that_schemathesis_makes_up_gets_a_500_or_an_undescribed_answer(production):
    site = production
    site.apply(
        queues=[{"name": "0"}],
        processes=[{"name": "0", "command": ["true"]}],
        triggers=[{"name": "0", "process": "0", "schedule": {"cron": "0 0 1 1 *"}}],
    )
    site.up("--no-robot")
    site.run("0")
    site.post("/queues/0/items", {})
    # No path or host that it makes up is ever visited: polls are held, and the routes that name hosts are left out.
    site.post("/holds", {"name": "Test"})
    (site.folder / "schemathesis.toml").write_text('headers = { Authorization = "Bearer ${TOKEN}" }')
    options = [
        *("--checks", "not_a_server_error,response_schema_conformance"),
        *("--exclude-path-regex", "/connections|/mailboxes|/channels|/holds/.*/end"),
        *("--phases", "fuzzing", "--max-examples", "15", "--seed", "1", "--generation-database", "none"),
        *("--suppress-health-check", "all"),
    ]
    result = subprocess.run(
        [BIN / "schemathesis", "run", f"{site.url}/api/v1/openapi.json", *options],
        cwd=site.folder,
        env=site.outside | {"TOKEN": site.token},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
