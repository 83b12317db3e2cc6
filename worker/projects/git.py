"""A repository is fetched into a cache on the robot, and each job gets its own copy of one commit."""

import hashlib
import re
from urllib.parse import urlsplit

from worker.errors import CannotStart
from worker.workspace import Workspace, machine_environment

REFS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
DEFAULT_BRANCH = "refs/default"
# Reads the secret from the environment, so that it is on no command line.
CREDENTIAL_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$GIT_LOGIN" "$GIT_SECRET"; }; f'


def check_out(workspace: Workspace, source: dict[str, str]) -> str:
    url, ref = source["url"], source["ref"]
    cache = workspace.robot_folder.cache / "git" / hashlib.sha256(url.encode()).hexdigest()[:24]
    cache.mkdir(parents=True, exist_ok=True)
    environment = _environment(source) | {"GIT_DIR": str(cache), "GIT_INDEX_FILE": str(workspace.root / "index")}

    def git(*arguments: str, failure: str) -> str:
        return workspace.runner.tool(["git", *arguments], workspace.folder, environment, failure=failure)

    def resolve() -> str:
        name = f"{ref or DEFAULT_BRANCH}^{{commit}}"
        failure = f"The repository {url} has no branch, tag or commit {ref!r}"
        return git("rev-parse", "--verify", "--quiet", "--end-of-options", name, failure=failure).split()[-1]

    def is_cached_commit() -> bool:
        try:
            return bool(re.fullmatch("[0-9a-f]{40}", ref) and resolve())
        except CannotStart:
            return False

    with workspace.runner.holding(cache):
        for left_by_a_kill in [*cache.glob("*.lock"), *cache.glob("refs/**/*.lock")]:
            left_by_a_kill.unlink()
        if not (cache / "refs").exists():
            workspace.runner.log.note(f"Cloning {url}")
            git("init", "--bare", "--quiet", failure="git cannot make its cache")
        if not is_cached_commit():
            refs = REFS if ref else [f"+HEAD:{DEFAULT_BRANCH}"]
            git("fetch", "--quiet", "--prune", "--", url, *refs, failure=f"The repository {url} cannot be fetched")
        commit = resolve()
        work_tree = f"--work-tree={workspace.folder}"
        git(work_tree, "read-tree", "--reset", "-u", commit, failure=f"Commit {commit} cannot be checked out")
    return commit


def _environment(source: dict[str, str]) -> dict[str, str]:
    environment = machine_environment() | {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
    settings = [("gc.autoDetach", "false"), ("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "120")]
    if "password" in source:
        address = urlsplit(source["url"])
        # The empty helper keeps the machine's own helpers from storing the secret.
        settings += [
            ("credential.helper", ""),
            (f"credential.{address.scheme}://{address.netloc}.helper", CREDENTIAL_HELPER),
        ]
        environment |= {"GIT_LOGIN": source["username"] or "git", "GIT_SECRET": source["password"]}
    for number, (key, value) in enumerate(settings):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment | {"GIT_CONFIG_COUNT": str(len(settings))}
