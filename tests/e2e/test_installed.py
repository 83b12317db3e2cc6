import re
import subprocess
import sys
from pathlib import Path

import httpx
from uv import find_uv_bin

from tests.support.site import Site
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]


def test_a_wheel_works_outside_the_checkout_with_its_static_files(tmp_path):
    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True, cwd=tmp_path)

    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", "--constraints", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    with Site(tmp_path, programs=tmp_path / "venv" / "bin") as site:
        site.up("--demo")
        assert wait_for(lambda: site.jobs(trigger="demo-every-10-seconds", status="succeeded"))
        files = re.findall(r'"(/static/[^"]+)"', httpx.get(site.url, follow_redirects=True).text)
        assert "/static/console/console.css" in files
        assert {httpx.get(site.url + file).status_code for file in files} == {200}
