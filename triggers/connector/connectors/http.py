"""The connector for an API that returns lists of JSON records, in one page or many."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError

from orchestrator.config.json import parse_json
from triggers.connector.connectors import more_pages
from triggers.connector.contract import Connector, PollError, Record, require_web_address
from triggers.engine.conditions import get_by_path

# Every process loads the connectors, but few read from them. httpx is slow to import, so `read` imports it.
if TYPE_CHECKING:
    import httpx

    from triggers.connector.connectors.web import Page

PAGING_STYLES = ("link", "next_url", "cursor", "offset", "none")
MAX_PAGES = 10_000
MAX_EMPTY_PAGES = 100  # This many in a row. An API that filters each page may send a few before the next record.
MAX_KEYS_IN_MESSAGE = 10
TEXT_KEYS = ("records", "parameter", "changed_since")
_HEADER_LINE = re.compile(r"[A-Za-z0-9_-]+: [ -~]+")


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
    missing_is_empty: bool
    headers: dict[str, str | int]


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
        "missing_is_empty": False,
        "headers": {},
    }
    object_choices = {"paging": PAGING_STYLES}
    object_help = {
        "path": "It is added to the URL, as in orders?status=open.",
        "records": "Where the list is in the response, such as data.items. Empty if the response is the list.",
        "id_field": "The field that identifies a record.",
        "paging": "link follows the Link header. next_url and cursor read Next. offset counts the records.",
        "next": "Where the next page's URL or cursor is in the response.",
        "parameter": "The query parameter for the cursor or offset, if it has another name.",
        "changed_since": "A query parameter that asks only for changed records. Deletions are then not seen.",
        "missing_is_empty": "Whether a response without the list means that there are no records.",
        "headers": "One Name: value on each line. Everybody in the folder can read them.",
    }
    _pages_read = 0

    def check(self) -> None:
        require_web_address(self.connection.url)
        for name in self.object_names:
            mistake = _find_mistake(self._object_settings(name))
            if mistake:
                raise ValidationError({"object_list": f"{name}: {mistake}"})

    def reads_all(self, name: str) -> bool:
        return not self.settings_of(name)["changed_since"]

    def may_miss_records(self) -> bool:
        return self._pages_read > 1

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[object, Record]]:
        from triggers.connector.connectors.web import web_client

        settings = self._object_settings(name)
        endless_paging = f"The pages of {name} repeat without an end. Check its paging."
        headers = {header: str(value).strip() for header, value in settings.headers.items()}
        with web_client(self.connection, self.connection.url, accept="application/json") as client:
            url = _first_url(self.connection.url, settings, since)
            fetched_urls = set()
            record_count = 0
            empty_pages = 0
            previous_ids = None
            while True:
                fetched_urls.add(url)
                page = client.get(url, headers)
                body, records = _parse_page(page, settings)
                ids = [get_by_path(record, settings.id_field) for record in records]
                empty_pages = 0 if records else empty_pages + 1
                if len(fetched_urls) > MAX_PAGES:
                    raise PollError(f"{name} has more than {MAX_PAGES:,} pages. Check its paging.")
                if empty_pages > MAX_EMPTY_PAGES:
                    raise PollError(f"{name} has more than {MAX_EMPTY_PAGES} empty pages in a row. Check its paging.")
                # An API that ignores the paging parameter returns the same records for each URL.
                if ids and ids == previous_ids:
                    raise PollError(endless_paging)
                yield from zip(ids, records, strict=True)

                self._pages_read = len(fetched_urls)
                record_count += len(records)
                previous_ids = ids
                next_url = _next_url(page, body, settings, next_offset=record_count if records else None)
                # Some APIs end with an empty page that points to itself, or to further empty pages.
                if not records and (next_url in fetched_urls or more_pages.says_it_is_last(body)):
                    return
                if next_url is None:
                    self._check_is_last(page, body, settings, record_count)
                    return
                if next_url in fetched_urls:
                    raise PollError(endless_paging)
                url = next_url

    def _check_is_last(self, page: "Page", body: object, settings: ObjectSettings, record_count: int) -> None:
        # With `offset`, the last page is an empty one.
        if settings.paging in ("none", "offset"):
            return
        sign = more_pages.find_sign(page, body, is_only_page=self._pages_read == 1, record_count=record_count)
        if sign:
            raise PollError(
                f"Not all of {settings.name} was read: the last response had no page to follow, but {sign}. "
                "To read only the first page, set `paging: none`."
            )

    def _object_settings(self, name: str) -> ObjectSettings:
        settings = self.settings_of(name)
        return ObjectSettings(name=name, **{key: settings[key] for key in Http.object_keys})


def _find_mistake(settings: ObjectSettings) -> str:
    """Checks the values that `Connector.check_objects` cannot, because their defaults are empty."""
    if settings.paging not in PAGING_STYLES:
        return f"paging must be one of {', '.join(PAGING_STYLES)}."
    for key in TEXT_KEYS:
        if not isinstance(getattr(settings, key), str):
            return f"{key} must be one piece of text. Put quotes around it."
    if type(settings.path) not in (str, int):
        return "path must be one piece of text. Put quotes around it."
    if not isinstance(settings.missing_is_empty, bool):
        return "missing_is_empty must be true or false."
    if not isinstance(settings.headers, dict):
        return "headers must be a mapping, such as {X-Api-Version: '2'}."
    for header, value in settings.headers.items():
        if type(value) not in (str, int) or not _HEADER_LINE.fullmatch(f"{header}: {value}"):
            return f"the header {header!r} needs a plain name, and one line of ASCII text in quotes as its value."
        if header.lower() in ("authorization", "cookie"):
            return f"headers are shown and exported, so {header} does not belong there. Use auth and password."
    return ""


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
    if records is None and settings.missing_is_empty and _is_plain_answer(body):
        return body, []
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        message = f"The response for {settings.name} has no list of records. Check its `records` setting."
        if isinstance(body, dict):
            message += f" The response has these keys: {', '.join(list(body)[:MAX_KEYS_IN_MESSAGE])}."
        if records is None and _is_plain_answer(body):
            message += " If the API leaves out an empty list, set `missing_is_empty: true`."
        raise PollError(message)
    return body, records


def _is_plain_answer(body: object) -> bool:
    """Some APIs report an error with the status 200. That must not count as an empty list."""
    return isinstance(body, dict) and not body.get("error") and not body.get("errors")


def _find_next(value: object, path: str) -> object:
    """Like `get_by_path`. In a list, `-1` is also the last entry, and `next` is the link with that relation."""
    found = get_by_path(value, path)
    parts = re.fullmatch(r"(?:(.+?)\.)??(-1|next)\.(.+)", path)
    if found is not None or parts is None:
        return found
    list_path, step, rest = parts.groups()
    entries = get_by_path(value, list_path) if list_path else value
    if not isinstance(entries, list):
        return None
    if step == "next":
        entries = [link for link in entries if isinstance(link, dict) and more_pages.relation_of(link) == "next"]
    return get_by_path(entries[-1], rest) if entries else None


def _next_url(page: "Page", body: object, settings: ObjectSettings, next_offset: int | None) -> "httpx.URL | None":
    """Returns None after the last page."""
    if settings.paging == "link":
        return page.url.join(page.next_link) if page.next_link else None
    if settings.paging == "next_url":
        link = _find_next(body, settings.next)
        return page.url.join(str(link)) if link else None
    if settings.paging == "cursor":
        cursor = _find_next(body, settings.next)
        return page.url.copy_set_param(settings.parameter or "cursor", cursor) if cursor else None
    if settings.paging == "offset" and next_offset:
        return page.url.copy_set_param(settings.parameter or "offset", next_offset)
    return None
