"""Fetches a git repository into the robot's cache, and gives each job its own copy of a commit."""

import hashlib
import re
from pathlib import Path
from urllib.parse import urlsplit

from worker.errors import CannotStart
from worker.protocol.jobs import GitSpec
from worker.workspace import Workspace, inherited_environment

BRANCHES_AND_TAGS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
# The cache stores the repository's default branch under this name.
DEFAULT_BRANCH = "refs/default"
COMMIT_HASH = re.compile("[0-9a-f]{40}")
# This helper reads the password from the environment, so that it appears on no command line.
CREDENTIAL_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$GIT_LOGIN" "$GIT_SECRET"; }; f'


def check_out(workspace: Workspace, spec: GitSpec) -> str:
    """Writes the files of the spec's commit to the working directory. Returns the commit hash."""
    url_digest = hashlib.sha256(spec["url"].encode()).hexdigest()[:24]
    cache = workspace.robot_directory.cache / "git" / url_digest
    cache.mkdir(parents=True, exist_ok=True)
    repository = CachedRepository(workspace, spec, cache)
    with workspace.runner.lock_cache(cache):
        repository.remove_stale_locks()
        repository.create_if_missing()
        if not repository.has_pinned_commit():
            repository.fetch()
        commit = repository.resolve_ref()
        repository.write_files(commit)
    return commit


class CachedRepository:
    """A bare repository in the robot's cache. Lock the cache before calling its methods."""

    def __init__(self, workspace: Workspace, spec: GitSpec, cache: Path) -> None:
        self._workspace = workspace
        self._cache = cache
        self._url = spec["url"]
        self._ref = spec["ref"]
        self._environment = _build_environment(spec)
        self._environment["GIT_DIR"] = str(cache)
        self._environment["GIT_INDEX_FILE"] = str(workspace.root / "index")

    def remove_stale_locks(self) -> None:
        """Removes the lock files that git leaves behind when a job is interrupted."""
        for lock_file in [*self._cache.glob("*.lock"), *self._cache.glob("refs/**/*.lock")]:
            lock_file.unlink()

    def create_if_missing(self) -> None:
        if not (self._cache / "refs").exists():
            self._workspace.runner.log.append_robot_message(f"Cloning {self._url}")
            self._run_git(["init", "--bare", "--quiet"], "The git cache cannot be created")

    def has_pinned_commit(self) -> bool:
        """Whether the ref is a commit hash that is in the cache. A branch or tag may have moved."""
        if not COMMIT_HASH.fullmatch(self._ref):
            return False
        try:
            self.resolve_ref()
        except CannotStart:
            return False
        return True

    def fetch(self) -> None:
        refspecs = BRANCHES_AND_TAGS if self._ref else [f"+HEAD:{DEFAULT_BRANCH}"]
        self._run_git(
            ["fetch", "--quiet", "--prune", "--", self._url, *refspecs],
            f"The repository {self._url} cannot be fetched",
        )

    def resolve_ref(self) -> str:
        revision = (self._ref or DEFAULT_BRANCH) + "^{commit}"
        output = self._run_git(
            ["rev-parse", "--verify", "--quiet", "--end-of-options", revision],
            f"The repository {self._url} has no branch, tag or commit {self._ref!r}",
        )
        # Git may print warnings before the hash.
        return output.split()[-1]

    def write_files(self, commit: str) -> None:
        work_tree = f"--work-tree={self._workspace.working_directory}"
        self._run_git(
            [work_tree, "read-tree", "--reset", "-u", commit],
            f"Commit {commit} cannot be checked out",
        )

    def _run_git(self, arguments: list[str], error_message: str) -> str:
        return self._workspace.runner.run_tool(
            ["git", *arguments],
            self._workspace.working_directory,
            self._environment,
            error_message=error_message,
        )


def _build_environment(spec: GitSpec) -> dict[str, str]:
    environment = inherited_environment()
    # Git must never ask for a login, because nobody is there to answer.
    environment["GIT_TERMINAL_PROMPT"] = "0"
    environment["GCM_INTERACTIVE"] = "never"
    settings = [
        # A garbage collection in the background would be killed when the git command ends.
        ("gc.autoDetach", "false"),
        # Give up on a transfer that has stalled for two minutes.
        ("http.lowSpeedLimit", "1"),
        ("http.lowSpeedTime", "120"),
    ]
    if "password" in spec:
        address = urlsplit(spec["url"])
        # The empty value switches off the machine's own helpers, which would store the password.
        settings.append(("credential.helper", ""))
        settings.append((f"credential.{address.scheme}://{address.netloc}.helper", CREDENTIAL_HELPER))
        environment["GIT_LOGIN"] = spec["username"] or "git"
        environment["GIT_SECRET"] = spec["password"]
    for number, (key, value) in enumerate(settings):
        environment[f"GIT_CONFIG_KEY_{number}"] = key
        environment[f"GIT_CONFIG_VALUE_{number}"] = value
    environment["GIT_CONFIG_COUNT"] = str(len(settings))
    return environment
