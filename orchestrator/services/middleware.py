"""Refuses requests that the database could not handle."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

View = Callable[[HttpRequest], HttpResponse]


def refuse_nul(get_response: View) -> View:
    """PostgreSQL raises on a NUL character in a query. Without this, every view would have to check for one."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return JsonResponse({"detail": "The address has a NUL character."}, status=400)
        return get_response(request)

    return middleware
