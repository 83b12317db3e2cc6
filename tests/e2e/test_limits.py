"""Input past each limit is refused with its cause, by processes that may not use more than 500 MB."""

import io
import resource
import zipfile

import httpx
import pytest

from tests.support.site import Site
from tests.support.waiting import is_listening, wait_for

MB = 2**20


def zip_of(name, megabytes):
    archive = zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open(name, "w") as member:
        for _ in range(megabytes):
            member.write(bytes(MB))
    return content.getvalue()


def aliases():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 [x]", *levels]).encode()


class Capped(Site):
    def start(self, *arguments):
        running = super().start(*arguments)
        resource.prlimit(running.process.pid, resource.RLIMIT_DATA, (500 * MB, 500 * MB))
        return running


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Capped(tmp_path_factory.mktemp("limits")) as site:
        site.apply(queues=[{"name": "q"}], triggers=[{"name": "t", "to_queue": "q", "webhook": {"secret": "s"}}])
        site.start("web", [site.programs / "orchestrator", "serve", "web", "--port", str(site.port)], site.environment)
        wait_for(lambda: is_listening(site.port))
        yield site


@pytest.mark.parametrize(
    ("command", "name", "content", "cause"),
    [
        ("apply", "large.yaml", lambda: b"#" * 21 * MB, "20 MB"),
        ("apply", "aliases.yaml", aliases, "2,000,000"),
        ("apply", "deep.yaml", lambda: b"queues: " + b"[" * 100_000, "deep"),
        ("apply", "bomb.xlsx", lambda: zip_of("xl/workbook.xml", 301), "300 MB"),
        ("upload q", "long.csv", lambda: b"reference\n" + b"1\n" * 5_000_000, "200,000"),
        ("upload q", "wide.csv", lambda: b",".join(b"c%d" % n for n in range(501)) + b"\n1,2", "500"),
    ],
)
def test_a_file(site, command, name, content, cause):
    (site.folder / name).write_bytes(content())
    running = site.start("command", [site.programs / "orchestrator", *command.split(), name], site.environment)
    assert running.process.wait(120) == 1
    assert running.output.startswith("Error: ") and cause in running.output


@pytest.mark.parametrize(
    ("path", "content", "status", "cause"),
    [
        ("/hooks/t", lambda: bytes(2 * MB), 413, "1 MB"),
        ("/api/v1/queues/q/items", lambda: b" " * 21 * MB, 413, "20 MB"),
        ("/api/v1/queues/q/items", lambda: b"[" * MB, 422, "not JSON"),
        ("/api/v1/queues/q/items", lambda: b"[" + b"{}," * 200_000 + b"{}]", 422, "200,000"),
        ("/api/v1/queues/q/items", lambda: b'{"data": {"a": "%s"}}' % (b"x" * 3 * MB), 422, "2 MB"),
        ("/api/v1/packages/p", lambda: zip_of("main.py", 1025), 422, "1 GB"),
        ("/api/v1/packages/p", lambda: bytes(100 * MB + 1), 422, "100 MB"),
    ],
)
def test_a_request(site, path, content, status, cause):
    response = httpx.post(site.url + path, content=content(), headers=site.http.headers, timeout=120)
    assert (response.status_code, cause in response.text) == (status, True), response.text
