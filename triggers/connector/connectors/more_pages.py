"""Finds the signs with which a JSON API says that it has more records than it has sent.

A read that ignored them would miss the later records in silence, and count those that move there as deleted.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from triggers.connector.connectors.web import Page

MAX_DEPTH = 3
# These patterns are matched against a key in lower case, without the characters that are not letters.
_NEXT_PAGE = re.compile(
    r"(odata)?next(page|records)?(link|url|uri|href|token|cursor|offset|key|marker)?"
    r"|nextpagenumber|continuation(token)?|endcursor"
)
_HAS_MORE = re.compile(r"has(more|next)(page|pages|items|records|results)?|more(records|results)?")
_IS_LAST = re.compile(r"islast(page)?|done|endofstream")
_PAGE_COUNT = re.compile(r"totalpages|pagecount|lastpage")
_RECORD_COUNT = re.compile(r"total(count|results|size|items|records|elements|entries)|odatacount")
_PAGE_SIZE_OR_NUMBER = re.compile(r"limit|maxresults|perpage|pagesize|(current)?page(number)?")
_NEXT_PAGE_HEADERS = ("X-Next-Page", "X-Ms-Continuation")
_COUNT_HEADERS = {"Content-Range": re.compile(r"(?!bytes).*/(\d{1,18})"), "X-Total-Count": re.compile(r"(\d{1,18})")}

OTHER_PAGING = "Set `paging` to match the API"


class Field(NamedTuple):
    path: str
    key: str  # It is in lower case, and has only letters.
    value: object


def says_it_is_last(body: object) -> bool:
    return _has_more(body)[1] is False


def find_sign(page: "Page", body: object, *, is_only_page: bool, record_count: int) -> str:
    """Describes the sign that the last page of a read has, and what to set. Returns "" if it has none."""
    flag_path, has_more = _has_more(body)
    if has_more is False:
        return ""
    # If the paging has led to a second page, it is the right one. The API may send other fields on every page.
    if is_only_page:
        sign = _unused_link(page, body) or _larger_total(page, body, record_count)
        if sign:
            return sign
    return f"its `{flag_path}` says that there are more records. {OTHER_PAGING}" if has_more else ""


def _has_more(body: object) -> tuple[str, bool | None]:
    for path, key, value in _fields(body):
        if isinstance(value, bool) and _HAS_MORE.fullmatch(key):
            return path, value
        if isinstance(value, bool) and _IS_LAST.fullmatch(key):
            return path, not value
    return "", None


def _unused_link(page: "Page", body: object) -> str:
    if page.next_link:
        return "its Link header leads to a next page. Set `paging: link`"
    for header in _NEXT_PAGE_HEADERS:
        if page.headers.get(header):
            return f"its {header} header leads to a next page. {OTHER_PAGING}"
    for path, key, value in _fields(body):
        # An offset that is a number says where this page starts. Airtable's is a cursor to the next page.
        is_cursor = key == "offset" and isinstance(value, str) and value[:1].isalpha()
        if not value or not (is_cursor or _NEXT_PAGE.fullmatch(key)) or not isinstance(value, str | int):
            continue
        if isinstance(value, str) and value.startswith(("http://", "https://", "/", "?")):
            return f"its `{path}` leads to a next page. Set `paging: next_url` and `next: '{path}'`"
        return f"its `{path}` leads to a next page. Set `paging: cursor`, `next: '{path}'` and the API's `parameter`"
    return ""


def _larger_total(page: "Page", body: object, record_count: int) -> str:
    fields = list(_fields(body))
    # Without a page's size or number beside them, `total` may be a sum of money, and `pages` those of a document.
    is_paged = any(_PAGE_SIZE_OR_NUMBER.fullmatch(field.key) for field in fields)
    for path, key, value in fields:
        if not isinstance(value, int):
            continue
        is_record_count = _RECORD_COUNT.fullmatch(key) or (is_paged and key in ("total", "count"))
        is_page_count = _PAGE_COUNT.fullmatch(key) or (is_paged and key == "pages")
        if (is_record_count and value > record_count) or (is_page_count and value > 1):
            return f"its `{path}` is {value:,}. {OTHER_PAGING}"
    for header, pattern in _COUNT_HEADERS.items():
        count = pattern.fullmatch(page.headers.get(header, ""))
        if count and int(count[1]) > record_count:
            return f"its {header} header counts {int(count[1]):,} records. {OTHER_PAGING}"
    return ""


def _fields(value: object, prefix: str = "", depth: int = 1) -> Iterator[Field]:
    """Yields the values that are not inside a record. A link that is an object counts as its address."""
    if not isinstance(value, dict) or depth > MAX_DEPTH:
        return
    for name, child in value.items():
        path = f"{prefix}{name}"
        key = re.sub("[^a-z]", "", name.lower())
        yield Field(path, key, child)
        if isinstance(child, dict):
            for address_key in ("href", "url", "uri", "link", "after"):
                if _NEXT_PAGE.fullmatch(key) and address_key in child:
                    yield Field(f"{path}.{address_key}", key, child[address_key])
            yield from _fields(child, f"{path}.", depth + 1)
        elif isinstance(child, list) and key in ("link", "links"):
            yield from _listed_links(child, path)


def relation_of(link: dict[str, object]) -> object:
    """The name of one entry in a list of links."""
    return link.get("rel", link.get("relation"))


def _listed_links(links: list[object], path: str) -> Iterator[Field]:
    for link in links:
        if isinstance(link, dict) and relation_of(link) == "next":
            address_key = "href" if "href" in link else "url"
            yield Field(f"{path}.next.{address_key}", "next", link.get(address_key))
