import pytest
from django.core.exceptions import ImproperlyConfigured

from triggers.engine import sources
from triggers.engine.shapes import ClockSource
from triggers.webhook.models import WebhookTrigger


def test_a_kind_on_a_clock_cannot_offer_to_fill_a_queue():
    class OnAClock(ClockSource):
        model = WebhookTrigger

    with pytest.raises(ImproperlyConfigured, match="only a pushed or polled kind"):
        sources.register(OnAClock)
    assert not isinstance(sources.by_kind()["webhook"], OnAClock)
