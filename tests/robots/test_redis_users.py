"""What the robots' Redis users assume about kombu."""

from kombu.transport.redis import Channel

from robots.redis_users import PRIORITY_SEPARATOR


def test_the_priority_separator_is_still_the_one_that_kombu_uses():
    assert Channel.sep == PRIORITY_SEPARATOR
