"""Packing a directory, and publishing it as a version of a package."""

import io
import zipfile

import pytest
from django.core.exceptions import ValidationError

from orchestrator.access.models import Role
from robots import publishing
from robots.models import Job
from tests.support.world import Api, apply, user_with


def archive(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()


def test_a_version_never_changes(api):
    assert api.post("/packages/pay", archive(a="1"))["version"] == "1"
    assert api.post("/packages/pay", archive(a="1"))["version"] == "1"
    assert api.post("/packages/pay", archive(a="2"))["version"] == "2"
    assert api.refusal("POST", "/packages/pay?version=1", archive(a="3"))[0] == 409
    assert api.get("/packages?name=pay")["count"] == 2


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"junk", "not a ZIP"),
        (archive(**{"../x": ""}), "outside"),
        (archive(**{"a\\..\\..\\x": ""}), "outside"),
        (archive(), "no files"),
        (archive(**{"lib/a": "1", "lib\\a": "2"}), "two different files named lib/a"),
        (archive(**{"lib": "1", "lib/a": "2"}), "both a file and a directory"),
        (archive(**{".gitmodules": '[submodule "x"]\n\tpath = lib\n', "lib/": ""}), "submodule lib has no files"),
        (archive(**{"kXb.py": ""}).replace(b"kXb", "køb".encode("cp850")), "which encoding"),
    ],
    ids=lambda value: "archive" if isinstance(value, bytes) else None,
)
def test_a_bad_archive_is_refused(api, content, error):
    assert error in api.refusal("POST", "/packages/pay", content)[1]
    assert api.get("/packages")["count"] == 0


def test_an_editors_version_is_not_trusted_even_in_an_administrators_process(api, run):
    api.post("/packages/pay", archive(a="1"))
    apply("processes: [{name: p, package: {name: pay}, auto_update: true}]")
    assert Job.objects.get(pk=run()).is_trusted
    Api.of(user_with(Role.EDITOR)).post("/packages/pay", archive(a="2"))
    assert not Job.objects.get(pk=run()).is_trusted


def test_a_directory_is_packed_without_secrets_and_generated_files(tmp_path):
    for name in ("main.py", ".env", ".venv/x", "lib/a.py", "lib/__pycache__/a.pyc"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    content = publishing.pack_directory(tmp_path)
    assert zipfile.ZipFile(io.BytesIO(content)).namelist() == ["main.py", "lib/a.py"]


def test_a_link_to_a_file_outside_the_directory_is_refused(tmp_path):
    (tmp_path / "out").symlink_to(__file__)
    with pytest.raises(ValidationError, match="is a link"):
        publishing.pack_directory(tmp_path)


def test_the_next_whole_number_follows_a_dotted_version(api):
    api.post("/packages/pay?version=1.4", archive(a="1"))
    assert api.post("/packages/pay", archive(a="2"))["version"] == "2"


def test_an_empty_directory_is_packed(tmp_path):
    (tmp_path / "output").mkdir()
    (tmp_path / "main.py").touch()
    assert zipfile.ZipFile(io.BytesIO(publishing.pack_directory(tmp_path))).namelist() == ["main.py", "output/"]


def test_a_link_to_a_missing_file_is_refused(tmp_path):
    (tmp_path / "rates.csv").symlink_to("gone.csv")
    with pytest.raises(ValidationError, match="does not exist"):
        publishing.pack_directory(tmp_path)
