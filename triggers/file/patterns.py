"""Matches file names against `include` and `exclude`, and finds the patterns that cannot be meant as written."""

import re
from fnmatch import fnmatchcase

from orchestrator.text.strings import fold, matches_pattern

# All the patterns in these two lists are in lower case, because they are matched against folded names.
IGNORED_FILES = (
    # Unfinished downloads, uploads and copies.
    *("*.tmp", "*.temp", "*.part", "*.partial", "*.filepart", "*.crdownload", "*.crswap", "*.download"),
    *("*.opdownload", "*.aria2", "*.!qb", "*.!ut", "*.!sync", "*._copying_", "*.lftp-pget-status"),
    *(".pureftpd-upload.*", ".in.*", ".goutputstream-*", ".syncthing.*", ".azdownload-*", ".*.icloud"),
    ".*.??????",  # rsync writes a.pdf as .a.pdf.Xy12Zq.
    # The lock files, swap files and backups of editors.
    *("~$*", ".~*", "*.laccdb", "*.ldb", ".*.sw?", "*.kate-swp", "*~", ".#*", "#*#"),
    # What operating systems and file servers add.
    *("._*", ".ds_store", ".localized", ".directory", "thumbs.db", "ehthumbs.db", "desktop.ini", "*zone.identifier"),
    *(".nfs????*", ".smbdelete*", ".fuse_hidden*", ".dropbox", ".stfolder"),
)
# Snapshots, deleted files, thumbnails and unfinished copies.
IGNORED_DIRECTORIES = (
    *(".snapshot", ".snapshots", "~snapshot", "#snapshot", ".zfs", ".stversions", ".stfolder", "dfsrprivate"),
    *("$recycle.bin", "#recycle", "@recycle", ".recycle", ".trash", ".trash-*", ".trashes", "lost+found"),
    *("@eadir", "__macosx", ".appledouble", ".spotlight-v100", ".fseventsd", "system volume information"),
    *(".~tmp~", ".rsync-partial", ".temporaryitems", ".dropbox.cache", ".tmp.drive*", "*.*.download"),
)
# A pattern that is only one of these is taken for a mistake, with or without the dot.
COMMON_EXTENSIONS = "bak|csv|docx?|eml|jpe?g|json|log|msg|parquet|pdf|png|tiff?|tmp|txt|xls[xm]?|xml|zip"


def file_name(relative_path: str) -> str:
    return relative_path.rpartition("/")[2]


def is_included(relative_path: str, include: list[str], exclude: list[str]) -> bool:
    """An empty `include` matches every file."""
    matching = _matching(relative_path, include)
    if include and not matching:
        return False
    if _matching(relative_path, exclude):
        return False
    name = fold(file_name(relative_path))
    for ignored in IGNORED_FILES:
        # A pattern such as export-*.tmp asks for these files on purpose.
        if fnmatchcase(name, ignored) and not any(matches_pattern(file_name(each), ignored) for each in matching):
            return False
    return True


def is_ignored_directory(name: str) -> bool:
    folded = fold(name)
    return any(fnmatchcase(folded, pattern) for pattern in IGNORED_DIRECTORIES)


def _matching(relative_path: str, patterns: list[str]) -> list[str]:
    """A pattern that contains `/` is matched against the relative path. Any other is matched against the name."""
    name = file_name(relative_path)
    return [pattern for pattern in patterns if matches_pattern(relative_path if "/" in pattern else name, pattern)]


def mistake_in_include(pattern: str, *, recursive: bool) -> str:
    """Says what is wrong with the pattern and what to write, or returns ""."""
    mistake = mistake_in_wanted_name(pattern) or mistake_in_pattern(pattern)
    if not mistake and "/" in pattern and not recursive:
        return f"The pattern {pattern} matches only files in subdirectories. Turn on recursive, or leave out the /."
    return mistake


def mistake_in_wanted_name(pattern: str) -> str:
    """Checks a pattern for the names of the files or attachments to take."""
    # In `exclude` this is allowed, because it can be a whole name, such as .keep.
    if re.fullmatch(r"(\.[a-z0-9]{1,5})+", fold(pattern)):
        return _needs_wildcard(pattern)
    return _mistake_in_name(pattern)


def _mistake_in_name(pattern: str) -> str:
    if re.fullmatch(rf"\.?({COMMON_EXTENSIONS})", fold(pattern)):
        return _needs_wildcard(pattern)
    if re.search(r"\*\.\w+\s+\*\.|\.\w+\s*[;|]\s*\S*\.\w|\.\{", pattern):
        return f"The pattern {pattern} is read as one name. Give each pattern by itself, as in *.pdf, *.xlsx."
    has_character_class = re.search(r"\[(0-9|a-z)+\]|\[([a-z])\2\]", fold(pattern))
    if "\\" in pattern or has_character_class or re.search(r"^\^.*[*+]|\.\w+\$$", pattern):
        return f"The pattern {pattern} is not understood. Use only * and ? as wildcards, and / between directories."
    return ""


def mistake_in_pattern(pattern: str) -> str:
    """Says what is wrong with a pattern of `include` or `exclude` and what to write, or returns ""."""
    mistake = _mistake_in_name(pattern)
    if mistake:
        return mistake
    if pattern.startswith(("/", "./", "../")) or re.match("[A-Za-z]:/", pattern):
        return f"The pattern {pattern} matches no file. Give only the part below the trigger's path, such as *.pdf."
    if pattern.endswith("/"):
        return f"The pattern {pattern} matches no file. For the files in that directory, write {pattern}*."
    if re.fullmatch(r"\*\*/[^/]+", pattern):
        return f"The pattern {pattern} misses the files that are in no subdirectory. Write {file_name(pattern)}."
    return ""


def _needs_wildcard(pattern: str) -> str:
    return f"The pattern {pattern} matches only a file with exactly that name. Write *.{pattern.removeprefix('.')}."
