"""Helpers for the tests of file triggers."""

import os


def write(path, content="x", modified=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    if modified:
        os.utime(path, (modified, modified))


def write_oldest_first(directory, names):
    """Gives each file a later modification time than the one before, which fixes the order of their events."""
    for index, name in enumerate(names):
        write(directory / name, modified=1000 + index)
