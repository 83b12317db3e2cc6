"""The connector for an API that returns lists of JSON records, in one page or many."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError

from orchestrator.config.json import parse_json
from triggers.connector.contract import Connector, PollError, Record, require_web_address
from triggers.engine.conditions import get_by_path

# Every process loads the connectors, but few read from them. httpx is slow to import, so `read` imports it.
if TYPE_CHECKING:
    import httpx

    from triggers.connector.connectors.web import Page

PAGING_STYLES = ("link", "next_url", "cursor", "offset", "none")
MAX_PAGES = 10_000
MAX_KEYS_IN_MESSAGE = 10


@dataclass(frozen=True)
class ObjectSettings:
    """One entry of the connection's `objects`. docs/connectors.md describes the keys."""

    name: str
    path: str
    records: str
    id_field: str
    paging: str
    next: str
    parameter: str
    changed_since: str


class Http(Connector):
    label = "A JSON API over HTTP"
    uses = ("url", "auth", "login", "password", "header", "oauth", "objects")
    object_keys = {
        "path": "",
        "records": "",
        "id_field": "id",
        "paging": "link",
        "next": "next",
        "parameter": "",
        "changed_since": "",
    }
    _pages_read = 0

    def check(self) -> None:
        require_web_address(self.connection.url)
        for name in self.object_names:
            if self.settings_of(name)["paging"] not in PAGING_STYLES:
                raise ValidationError({"object_list": f"{name}: paging must be one of {', '.join(PAGING_STYLES)}."})

    def reads_all(self, name: str) -> bool:
        return not self.settings_of(name)["changed_since"]

    def may_miss_records(self) -> bool:
        return self._pages_read > 1

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[object, Record]]:
        from triggers.connector.connectors.web import web_client

        settings = self._object_settings(name)
        endless_paging = f"The pages of {name} repeat without an end. Check its paging."
        with web_client(self.connection, self.connection.url) as client:
            url: httpx.URL | None = _first_url(self.connection.url, settings, since)
            fetched_urls = set()
            record_count = 0
            previous_ids = None
            while url is not None:
                fetched_urls.add(url)
                page = client.get(url)
                body, records = _parse_page(page, settings)
                ids = [get_by_path(record, settings.id_field) for record in records]
                if len(fetched_urls) > MAX_PAGES:
                    raise PollError(f"{name} has more than {MAX_PAGES:,} pages. Check its paging.")
                # An API that ignores the paging parameter returns the same records for each URL.
                if ids and ids == previous_ids:
                    raise PollError(endless_paging)
                yield from zip(ids, records, strict=True)

                self._pages_read = len(fetched_urls)
                record_count += len(records)
                previous_ids = ids
                url = _next_url(page, body, settings, next_offset=record_count if records else None)
                if url in fetched_urls:
                    if records:
                        raise PollError(endless_paging)
                    # Some APIs end with an empty page that points to itself.
                    return

    def _object_settings(self, name: str) -> ObjectSettings:
        settings = self.settings_of(name)
        return ObjectSettings(name=name, **{key: settings[key] for key in Http.object_keys})


def _first_url(base_url: str, settings: ObjectSettings, since: datetime | None) -> "httpx.URL":
    import httpx

    address = base_url
    if settings.path:
        address = f"{base_url.rstrip('/')}/{str(settings.path).lstrip('/')}"
    url = httpx.URL(address)
    if since and settings.changed_since:
        return url.copy_set_param(settings.changed_since, f"{since:%Y-%m-%dT%H:%M:%SZ}")
    return url


def _parse_page(page: "Page", settings: ObjectSettings) -> tuple[object, list[Record]]:
    """Returns the page's whole body, and the records in it."""
    if page.is_empty:
        return {}, []
    try:
        body = parse_json(page.content)
    except (ValueError, RecursionError):
        raise PollError(f"A page of {settings.name} is not valid JSON, or is incomplete.") from None
    except ValidationError as error:
        raise PollError(f"A page of {settings.name} is too large. {error.message}") from None

    records = get_by_path(body, settings.records) if settings.records else body
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        message = f"The response for {settings.name} has no list of records. Check its `records` setting."
        if isinstance(body, dict):
            message += f" The response has these keys: {', '.join(list(body)[:MAX_KEYS_IN_MESSAGE])}."
        raise PollError(message)
    return body, records


def _next_url(page: "Page", body: object, settings: ObjectSettings, next_offset: int | None) -> "httpx.URL | None":
    """Returns None after the last page."""
    if settings.paging == "link":
        return page.url.join(page.next_link) if page.next_link else None
    if settings.paging == "next_url":
        link = get_by_path(body, settings.next)
        return page.url.join(str(link)) if link else None
    if settings.paging == "cursor":
        cursor = get_by_path(body, settings.next)
        return page.url.copy_set_param(settings.parameter or "cursor", cursor) if cursor else None
    if settings.paging == "offset" and next_offset:
        return page.url.copy_set_param(settings.parameter or "offset", next_offset)
    return None
