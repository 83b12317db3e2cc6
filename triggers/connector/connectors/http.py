from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError

from orchestrator.config.json import parse_json
from triggers.connector.contract import Connector, PollError, Record, require_web_address
from triggers.engine.conditions import pick

PAGING = ("link", "next_url", "cursor", "offset", "none")
MAX_PAGES = 10_000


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
    _pages = 0

    def check(self) -> None:
        require_web_address(self.connection.url)
        for name in self.object_names:
            if self.settings_of(name)["paging"] not in PAGING:
                raise ValidationError({"object_list": f"{name}: paging is one of {', '.join(PAGING)}."})

    def reads_all(self, name: str) -> bool:
        return not self.settings_of(name)["changed_since"]

    def may_miss_records(self) -> bool:
        return self._pages > 1

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[Any, Record]]:
        import httpx  # Slow to import, and most processes never need it.

        from triggers.connector.connectors.web import web

        settings, base = self.settings_of(name), self.connection.url
        with web(self.connection, base) as client:
            url = httpx.URL(f"{base.rstrip('/')}/{str(settings['path']).lstrip('/')}" if settings["path"] else base)
            if since and settings["changed_since"]:
                url = url.copy_set_param(settings["changed_since"], f"{since:%Y-%m-%dT%H:%M:%SZ}")
            visited, count, last_ids = set(), 0, None
            while url:
                visited.add(url)
                page = client.get(url)
                body, records = ({}, []) if page.is_empty else _records_in(page.content, settings)
                ids = [pick(record, settings["id_field"]) for record in records]
                if len(visited) > MAX_PAGES:
                    raise PollError(f"{name} has more than {MAX_PAGES:,} pages. Check its paging.")
                if ids and ids == last_ids:
                    raise PollError(f"The pages of {name} go round in a circle. Check its paging.")
                yield from zip(ids, records, strict=True)
                self._pages, count, last_ids = len(visited), count + len(records), ids
                if (url := _next_url(page, body, settings, count if records else 0)) in visited:
                    if records:
                        raise PollError(f"The pages of {name} go round in a circle. Check its paging.")
                    return


def _records_in(content: bytes, settings: dict[str, Any]) -> tuple[Any, list[Record]]:
    try:
        body = parse_json(content)
    except (ValueError, RecursionError):
        raise PollError(f"A page of {settings['name']} is not whole JSON.") from None
    except ValidationError as error:
        raise PollError(f"A page of {settings['name']} is too large. {error.message}") from None
    records = pick(body, settings["records"]) if settings["records"] else body
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        keys = f" The answer has: {', '.join(list(body)[:10])}." if isinstance(body, dict) else ""
        raise PollError(f"The answer for {settings['name']} has no list of records where its `records` says.{keys}")
    return body, records


def _next_url(page: Any, body: Any, settings: dict[str, Any], offset: int) -> Any:
    paging, pointer = settings["paging"], pick(body, settings["next"])
    if paging in {"link", "next_url"}:
        link = page.next_link if paging == "link" else pointer
        return page.url.join(str(link)) if link else None
    value = {"cursor": pointer, "offset": offset}.get(paging)
    return page.url.copy_set_param(settings["parameter"] or paging, value) if value else None
