from collections.abc import Sequence

from django.conf import settings
from django.http import HttpRequest
from ninja import Query, Router, Status

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Folder, Role
from orchestrator.api.requests import Json, Paging, fetch_named, page
from robots import publishing
from robots.models import PackageVersion

router = Router(tags=["packages"])


def shown(versions: Sequence[PackageVersion]) -> list[Json]:
    return [
        {
            "name": each.package.name,
            "version": each.version,
            "sha256": each.archive.sha256,
            "size": each.archive.size,
            "published_at": each.published_at,
            "published_by": each.published_by,
        }
        for each in versions
    ]


@router.get("/packages")
def list_versions(request: HttpRequest, paging: Query[Paging], name: str = "") -> Json:
    versions = caller_of(request).restrict(PackageVersion.objects.select_related("package", "archive"))
    return page(versions.filter(package__name=name) if name else versions, paging, shown)


@router.post("/packages/{name}", response={201: Json})
def publish(request: HttpRequest, name: str, version: str = "", folder: str = "") -> Status[Json]:
    """The body is a ZIP archive. With no version, it gets the next whole number."""
    target = fetch_named(request, Folder.objects.all(), Role.EDITOR, folder) if folder else None
    content = request.read(settings.MAX_FILE_SIZE + 1)
    return Status(201, shown([publishing.publish(caller_of(request), name, version, content, target)])[0])
