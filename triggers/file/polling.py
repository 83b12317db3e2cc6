"""One poll of a directory: it lists the files, records the new ones, and moves or deletes the finished ones."""

from pathlib import Path

from django.utils import timezone

from orchestrator.incidents.models import Kind
from orchestrator.outbound.errors import PollError
from orchestrator.times.notation import format_duration
from triggers.engine import incidents
from triggers.file import baseline, removing
from triggers.file.listing import Listing, list_directory
from triggers.file.models import FileTrigger, WatchedDirectory
from triggers.file.scan import Scan
from triggers.polling.runner import Poll

MAX_REPORTED_ERRORS = 3


def poll_directory(trigger: FileTrigger, poll: Poll) -> None:
    directory = WatchedDirectory.objects.filter(pk=trigger.pk, path=trigger.path).first()
    should_scan = poll.should_scan and trigger.is_listening
    if directory is None or not (should_scan or removing.files_to_move_or_delete(trigger).exists()):
        poll.was_idle = not trigger.is_listening
        return
    if should_scan:
        _alert_if_no_files_arrive(trigger, directory)

    listing = list_directory(trigger.path, recursive=trigger.recursive)
    if directory.baseline_from:
        baseline.take_baseline(directory, listing, is_late=True)
    _check_mount_point(directory, listing)
    if directory.is_recursive:
        _exclude_unmounted_subdirectories(directory, listing)
    _update_subdirectories(directory, listing, poll)

    errors = list(listing.errors.values())
    if should_scan:
        errors += Scan(trigger, directory, listing, poll).run()
    errors += removing.move_or_delete(trigger, listing, poll)
    if errors:
        raise PollError(" ".join(errors[:MAX_REPORTED_ERRORS]))


def _alert_if_no_files_arrive(trigger: FileTrigger, directory: WatchedDirectory) -> None:
    limit = trigger.alert_no_data_after
    if not limit:
        incidents.resolve(trigger, "no-data")
        return
    since = max(filter(None, [directory.last_data_at, trigger.timer.active_since, trigger.starts_at]))
    if trigger.opening.open_time(since, timezone.now(), stop_at=limit) >= limit:
        title = f"No file has arrived for {trigger.name} in {format_duration(limit)}"
        incidents.report(trigger, Kind.OVERDUE, "no-data", title)
    else:
        incidents.resolve(trigger, "no-data")


def _check_mount_point(directory: WatchedDirectory, listing: Listing) -> None:
    """A share that is not mounted looks like an empty directory. Its files must not count as deleted."""
    if directory.mount_point and directory.mount_point != listing.mount_point:
        raise PollError(
            f"{directory.path} is now on the mount {listing.mount_point}, not on {directory.mount_point}. "
            "If that is intended, press Reset."
        )


def _exclude_unmounted_subdirectories(directory: WatchedDirectory, listing: Listing) -> None:
    """Treats a share that was mounted below the root, and no longer is, as a subdirectory that cannot be listed."""
    for prefix in set(directory.submounts) - set(listing.submounts):
        share = Path(directory.path, prefix)
        listing.errors[prefix] = f"Nothing is mounted at {share} any more. If that is intended, press Reset."
        listing.files = {path: file for path, file in listing.files.items() if not path.startswith(prefix)}


def _update_subdirectories(directory: WatchedDirectory, listing: Listing, poll: Poll) -> None:
    """Remembers new mounts below the root, and takes the baselines that have become possible."""
    pending = directory.pending_baselines
    now_listed = [prefix for prefix in pending if prefix not in listing.errors]
    new_mounts = set(listing.submounts) - set(directory.submounts)
    if not now_listed and not new_mounts:
        return
    with poll.storing():
        baseline.take_pending_baselines(directory, listing, now_listed)
        WatchedDirectory.objects.filter(pk=directory.pk).update(
            pending_baselines={prefix: at for prefix, at in pending.items() if prefix in listing.errors},
            submounts=sorted({*directory.submounts, *new_mounts}),
        )
