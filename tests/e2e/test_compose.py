"""The commands and environment of docker-compose.yml, as plain processes."""

import re
import subprocess
from pathlib import Path

import httpx
from ruamel.yaml import YAML

from tests.support.site import BIN
from tests.support.waiting import free_port, is_listening, wait_for

COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"
SERVICES = YAML(typ="safe").load(COMPOSE)["services"]


def test_only_the_web_port_is_published_and_no_password_has_a_default():
    assert [name for name, service in SERVICES.items() if "ports" in service and "profiles" not in service] == ["web"]
    assert set(re.findall(r"\$\{\w*PASSWORD(..)", COMPOSE.read_text())) == {":?"}
    assert all("healthcheck" in service for service in SERVICES.values())


def test_its_services_run_a_job_which_flower_shows_and_doctor_approves(production):
    site, flower_port = production, free_port()
    given = {name: site.environment.pop(f"ORCHESTRATOR_{name}_URL") for name in ("DATABASE", "BROKER")}
    places = {
        r"postgresql://.*": given["DATABASE"],
        r"redis://.*": given["BROKER"],
        r"0\.0\.0\.0|(?<=//)web|(?<=//)flower": "127.0.0.1",
        r"(^|(?<=:))8000": str(site.port),
        r"(^|(?<=:))5555": str(flower_port),
        r"/dev/shm": str(site.folder),
    }

    def here(text):
        for pattern, place in places.items():
            text = re.sub(pattern, place, text)
        return text

    def environment_of(name):
        return {variable: here(value) for variable, value in SERVICES[name]["environment"].items()}

    def start(name, environment):
        program, *arguments = map(here, SERVICES[name]["command"])
        return site.start(name, [BIN / program, *arguments], environment)

    def is_healthy(name):
        program, *arguments = map(here, SERVICES[name]["healthcheck"]["test"][1:])
        command = [BIN / program if program == "python" else program, *arguments]
        return subprocess.run(command, capture_output=True).returncode == 0

    site.environment |= environment_of("web")
    servers = [start(name, site.environment) for name in ("web", "beat", "clock", "poll")]
    wait_for(lambda: is_healthy("web"), 90, every=0.5)
    assert "PROBLEM  0 robots online." in site.command("doctor", check=False).stdout
    flower = start("flower", site.environment | {"ORCHESTRATOR_FLOWER_PASSWORD": "for-flower"})
    wait_for(lambda: is_listening(flower_port) and is_healthy("flower"))

    site.apply(robots=[{"name": "docker"}], processes=[{"name": "ok", "command": ["true"]}])
    token = site.command("token", "--robot", "docker").stdout.strip()
    own = {"ORCHESTRATOR_ROBOT_TOKEN": token, "ORCHESTRATOR_ROBOT_HOME": str(site.folder / "robot")}
    start("robot", site.outside | environment_of("robot") | own)
    wait_for(lambda: is_healthy("robot"))
    assert site.job_when(job := site.run("ok"))["status"] == "succeeded"
    assert "PROBLEM" not in site.command("doctor").stdout

    with httpx.Client(base_url=f"http://127.0.0.1:{flower_port}", auth=("admin", "for-flower")) as http:
        [task] = wait_for(lambda: http.get("/api/tasks?taskname=ok&state=SUCCESS").json()).values()
        assert (task["worker"], task["args"]) == ("robot@docker", f"({job},)")
        assert http.get("/api/workers?status=true").json()["robot@docker"] is True
        assert "robot@docker" in http.get("/workers?json=1").text
        assert http.get("/workers", auth=("admin", "wrong")).status_code == 401
        assert http.post("/api/task/send-task/robot.check_in").status_code == 403
    assert not any(secret in each.output for each in [flower, *servers] for secret in ("for-flower", "Password"))
