"""Tells a client what is wrong with a path, a method or a query parameter that the API does not have."""

from collections.abc import Callable, Mapping
from functools import wraps
from http import HTTPStatus

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import is_valid_path
from pydantic import BaseModel

from orchestrator.api.requests import Body, Paging
from orchestrator.text.words import suggestion

View = Callable[[HttpRequest], HttpResponse]


def errors_as_json(get_response: View) -> View:
    """A middleware. Django and Ninja give these two errors before any handler of the API runs."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if not request.path.startswith("/api/") or response.get("Content-Type", "").startswith("application/json"):
            return response
        if response.status_code == HTTPStatus.NOT_FOUND:
            return JsonResponse({"detail": _describe_unknown_path(request.path)}, status=response.status_code)
        if response.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            allowed = ", ".join(sorted(response["Allow"].split(", ")))
            detail = f"{request.path} does not take {request.method}. It takes {allowed}."
            return JsonResponse({"detail": detail}, status=response.status_code, headers={"Allow": allowed})
        return response

    return middleware


def _describe_unknown_path(path: str) -> str:
    if is_valid_path(path.rstrip("/")):
        return f"The API has no path {path}. Leave out the last slash."
    return f"The API has no path {path}. /api/v1/docs lists its paths."


def refuse_unknown_parameters(route: Callable[..., object]) -> Callable[..., object]:
    """Otherwise a misspelled filter would give all rows, and a misspelled `folder` another folder's object."""

    @wraps(route)
    def checked(request: HttpRequest, **arguments: object) -> object:
        if request.GET:
            known = _query_parameters(request, arguments)
            errors = {name: _describe_unknown_parameter(name, known) for name in request.GET if name not in known}
            if errors:
                raise ValidationError(errors)
        return route(request, **arguments)

    return checked


def _query_parameters(request: HttpRequest, arguments: Mapping[str, object]) -> list[str]:
    """Ninja passes every parameter that a route has, also those that the request leaves out."""
    assert request.resolver_match
    names: list[str] = []
    for name, value in arguments.items():
        if name in request.resolver_match.kwargs or isinstance(value, Body):
            continue
        if isinstance(value, BaseModel):
            names += type(value).model_fields
        else:
            names.append(name)
    # The SDK sends ORCHESTRATOR_FOLDER with every request. In a list, though, it would look like a filter.
    if not any(isinstance(value, Paging) for value in arguments.values()):
        names.append("folder")
    return sorted(set(names))


def _describe_unknown_parameter(name: str, known: list[str]) -> str:
    return f"There is no such parameter.{suggestion(name, known)} This route has {', '.join(known)}."
