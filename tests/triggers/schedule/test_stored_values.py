"""Digests that are stored with a trigger's state must stay the same from one release to the next."""

from tests.support.world import trigger

SCHEDULE = (
    "calendar: Denmark, only_between: 08:00-17:00, schedule: {repeat: monthly, day: 6, at: ['09:00'], on_day_off: next}"
)


def test_the_signature_of_a_schedule_is_unchanged(given):
    """A different signature would plan every schedule again after an upgrade, and drop its missed firings."""
    given(SCHEDULE)
    assert trigger().timer.signature == "1b7c548c616666e09044615b2ba95530d9806931d417951771c972a7d4753a23"


def test_the_digest_of_a_rule_is_unchanged(given):
    """A different digest would make a schedule forget which occurrences have fired."""
    given(SCHEDULE)
    assert trigger().progress.occurrences["rule"] == "f87ae1b513fd5d5c"
