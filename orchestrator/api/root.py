"""The API: its authentication, its JSON, and how it says no."""

import json
import logging
from typing import Any

from django.conf import settings
from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, RequestDataTooBig, ValidationError
from django.db import IntegrityError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI, Swagger, errors
from ninja.parser import Parser
from ninja.renderers import JSONRenderer

from orchestrator.api import crud
from orchestrator.api.auth import Bearer, Suspended
from orchestrator.api.requests import read_json
from orchestrator.config.json import Encoder
from orchestrator.db.locks import LockTimeout
from orchestrator.editing import registry
from orchestrator.text.words import error_messages
from worker.protocol.version import VERSION

logger = logging.getLogger(__name__)


class Renderer(JSONRenderer):
    encoder_class: type[json.JSONEncoder] = Encoder


class CheckingParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return read_json(request)


class OfflinePage(Swagger):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        options = self.settings | {"url": self.get_openapi_url(api, kwargs)}
        return render(request, "console/api.html", {"title": api.title, "options": options})


api = NinjaAPI(
    title="Robot Orchestrator",
    version=VERSION,
    urls_namespace="api",
    auth=Bearer(),
    docs=OfflinePage(),
    renderer=Renderer(),
    parser=CheckingParser(),
)
for router in settings.API_ROUTERS:
    api.add_router("", router)
for config_list in registry.in_order():
    api.add_router("", crud.router_for(config_list))


def refuse(request: HttpRequest, status: int, detail: str, **more: Any) -> HttpResponse:
    return api.create_response(request, {"detail": detail, **more}, status=status)


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: Any) -> HttpResponse:
    # It refers to itself, and would keep a refused body in memory until the next full collection.
    error.__traceback__ = error.__context__ = None
    by_field = error.message_dict if hasattr(error, "error_dict") else {}
    by_field.pop(NON_FIELD_ERRORS, None)
    status = 409 if getattr(error, "code", None) == "conflict" else 422
    return refuse(request, status, " ".join(error_messages(error)), errors=by_field)


@api.exception_handler(errors.ValidationError)
def _malformed(request: HttpRequest, error: Any) -> HttpResponse:
    # A location is (part of the request, argument of the view, field, ...).
    paths = [e["loc"][2:] or e["loc"][:1] if e["loc"][0] == "body" else e["loc"][-1:] for e in error.errors]
    by_field = {".".join(map(str, path)): f"{e['msg']}." for path, e in zip(paths, error.errors, strict=True)}
    return _invalid(request, ValidationError(by_field))


@api.exception_handler(errors.HttpError)
def _http_error(request: HttpRequest, error: Any) -> HttpResponse:
    # Ninja wraps whatever the parser raises in a bare "Cannot parse request body".
    if isinstance(error.__cause__, ValidationError | RequestDataTooBig):
        return api.on_exception(request, error.__cause__)
    return refuse(request, error.status_code, str(error))


@api.exception_handler(errors.AuthenticationError)
def _unauthenticated(request: HttpRequest, error: Any) -> HttpResponse:
    response = refuse(request, 401, "The token is missing, wrong, expired or revoked.")
    response["WWW-Authenticate"] = "Bearer"
    if isinstance(error, Suspended):
        response["Retry-After"] = 1
    return response


@api.exception_handler(PermissionDenied)
def _forbidden(request: HttpRequest, error: Any) -> HttpResponse:
    return refuse(request, 403, str(error))


@api.exception_handler(Http404)
def _missing(request: HttpRequest, error: Any) -> HttpResponse:
    return refuse(request, 404, str(error))


@api.exception_handler(RequestDataTooBig)
def _too_large(request: HttpRequest, error: Any) -> HttpResponse:
    return refuse(request, 413, str(error))


@api.exception_handler(IntegrityError)
def _raced(request: HttpRequest, error: Any) -> HttpResponse:
    return refuse(request, 409, "Another request changed the same thing at the same time. Try again.")


@api.exception_handler(OperationalError)
def _unavailable(request: HttpRequest, error: Any) -> HttpResponse:
    logger.warning("%s failed", request.path, exc_info=error)
    return refuse(request, 503, "The database cannot be used just now. Try again.")


@api.exception_handler(LockTimeout)
def _busy(request: HttpRequest, error: Any) -> HttpResponse:
    return refuse(request, 503, error.message)
