"""Finds out where each submodule of a commit is fetched from."""

import re
from typing import NamedTuple

from worker.errors import CannotStart

SETTING = re.compile(r"submodule\.([^\0\n]+)\.(path|url|update)\n([^\0]*)")
# This matches the start of https://host/path and of user@host:path. One letter before the colon is a drive.
REMOTE_URL = re.compile(r"(?!file:)[^/\\:]{2,}:(//[^/]+)?", re.IGNORECASE)


class Submodule(NamedTuple):
    path: str
    url: str
    commit: str

    @property
    def is_local(self) -> bool:
        return not REMOTE_URL.match(self.url)


def list_submodules(commits: dict[str, str], settings: str, parent_url: str) -> list[Submodule]:
    """`commits` has the commit for each path, and `settings` is what `git config --list -z` prints for .gitmodules."""
    sections: dict[str, dict[str, str]] = {}
    for name, key, value in SETTING.findall(settings):
        sections.setdefault(name, {})[key] = value
    sections_by_path = {section.get("path", "").rstrip("/"): section for section in sections.values()}

    submodules = []
    for path, commit in commits.items():
        section = sections_by_path.get(path, {})
        # Git does not fetch such a submodule for its author either.
        if section.get("update") == "none":
            continue
        if not section.get("url"):
            raise CannotStart(f"The submodule {path} has no url in .gitmodules. Add it with `git submodule add`.")
        submodule = Submodule(path, resolve_url(section["url"], parent_url), commit)
        if submodule.is_local and REMOTE_URL.match(parent_url):
            raise CannotStart(f"The submodule {path} is at the local path {submodule.url}. Give it a server's address.")
        submodules.append(submodule)
    return submodules


def resolve_url(url: str, parent_url: str) -> str:
    """A url that begins with ./ or ../ is relative to that of the parent repository."""
    if not url.startswith(("./", "../")):
        return url
    remote = REMOTE_URL.match(parent_url)
    server = remote[0] if remote else ""
    segments = parent_url.removeprefix(server).replace("\\", "/").rstrip("/").split("/")
    for segment in url.split("/"):
        if segment == "..":
            if segments in ([], [""]):
                raise CannotStart(f"The submodule's url {url} leads above the root of {hide_login(parent_url)}.")
            segments.pop()
        elif segment not in (".", ""):
            segments.append(segment)
    return server + "/".join(segments)


def hide_login(url: str) -> str:
    """A url in .gitmodules may have a password or a token in it, which must not reach a job's log."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url, flags=re.IGNORECASE)
