"""What all routes do with a request: read its JSON, find its object, page its list."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, ValidationError
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest
from ninja import Schema
from pydantic import ConfigDict, Field

from orchestrator.access.caller import caller_of, folder_id_of
from orchestrator.access.models import Role
from orchestrator.config.documents import check_data
from orchestrator.config.fields import clean_name
from orchestrator.config.json import parse_json
from orchestrator.config.models import NamedPerFolder

M = TypeVar("M", bound=Model)
Json = dict[str, Any]
Id = Annotated[int, Field(ge=0, lt=2**63)]


class Body(Schema):
    model_config = ConfigDict(extra="forbid")


class Paging(Schema):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, lt=2**31)


def read_json(request: HttpRequest) -> Any:
    try:
        data = parse_json(request.body)
    except RequestDataTooBig:
        raise RequestDataTooBig(f"The body is over {settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20} MB.") from None
    except (ValueError, RecursionError) as error:
        raise ValidationError(f"The body is not JSON: {error}.") from None
    check_data(data)
    return data


def read_object(request: HttpRequest) -> Json:
    if not isinstance(data := read_json(request), dict):
        raise ValidationError("The body must be a JSON object.")
    return data


def page(
    rows: QuerySet[M], paging: Paging, show: Callable[[Sequence[M]], list[Json]], newest_first: Sequence[str] = ("-pk",)
) -> Json:
    newest = list(rows.order_by(*newest_first)[paging.offset : paging.offset + paging.limit])
    return {"items": show(newest), "count": rows.count()}


def fetch(request: HttpRequest, rows: QuerySet[M], role: Role, **lookup: Any) -> M:
    """404 for what the caller cannot see, and 403 for what they can see but lack `role` for."""
    caller = caller_of(request)
    found = caller.restrict(rows).filter(**lookup).first()
    if found is None and role == Role.LAUNCHER:
        found = caller.restrict(rows, role).filter(**lookup).first()
    if found is None:
        raise Http404(f"There is no {rows.model._meta.verbose_name} {next(iter(lookup.values()))!r}.")
    if role != Role.VIEWER:
        caller.require(role, folder_id_of(found))
    return found


def fetch_named(request: HttpRequest, rows: QuerySet[M], role: Role, name: str, folder: str = "") -> M:
    lookup: Json = {"name": clean_name(name)}
    if folder:
        lookup["folder__name"] = clean_name(folder)
    elif issubclass(rows.model, NamedPerFolder):
        lookup["folder"] = caller_of(request).home_folder_id
    return fetch(request, rows, role, **lookup)
