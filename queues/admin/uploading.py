"""The console's upload. It shows how a file is read, and adds the items when the user confirms that."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice

from django.core import signing
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse

from orchestrator.access.caller import caller_of
from orchestrator.console import display
from orchestrator.db.blobs import Blob
from orchestrator.tables.options import TableOptions
from orchestrator.tables.reading import read_rows
from orchestrator.text.words import error_messages
from orchestrator.vault.hashing import digest
from queues import adding, tables
from queues.admin.forms import UploadForm
from queues.models import Queue

PREVIEW_ROWS = 10


@dataclass(frozen=True)
class Previewed:
    """The preview page carries this, signed, so that the browser sends the file only once."""

    blob_id: int
    name: str
    choices: str = ""  # A digest of the choices with which the page's items were read.


def preview_or_add(request: HttpRequest, queue: Queue, values: Mapping[str, object]) -> HttpResponse | str:
    salt = f"upload:{request.user.pk}:{queue.pk}"
    previewed, content = _load_file(values, salt)
    options = TableOptions.from_values(values)
    reference_column = str(values["reference_column"])
    choices = digest(repr((options, reference_column)))
    context: dict[str, object]
    try:
        upload = tables.read_upload(queue, content, options, reference_column)
    except ValidationError as error:
        context = {"problems": error_messages(error)}
        with suppress(ValidationError):
            # The numbered rows help the user to choose the header.
            rows = read_rows(content, tables.known_columns(queue), options)
            context["rows"] = [(row.number, row.cells) for row in rows[:PREVIEW_ROWS]]
    else:
        # If the user has changed a choice, they have not seen these items yet.
        if "add" in request.POST and previewed.choices == choices:
            return _add(request, upload, previewed)
        context = _describe_items(upload)

    data = request.POST.copy()
    data["previewed"] = signing.dumps(asdict(replace(previewed, choices=choices)), salt=salt)
    form = UploadForm(data, caller=caller_of(request), subjects=[queue])
    title = f"Upload {previewed.name} to {queue}"
    return display.page(request, "queues/upload.html", title, form=form, queue=queue, **context)


def _load_file(values: Mapping[str, object], salt: str) -> tuple[Previewed, bytes]:
    file = values.get("file")
    if isinstance(file, tuple):
        name, content = file
        # If the user never confirms, retention deletes the blob.
        return Previewed(Blob.store(content).pk, name), content
    try:
        previewed = Previewed(**signing.loads(str(values["previewed"]), salt=salt))
        return previewed, b"".join(Blob.objects.get(pk=previewed.blob_id).chunks())
    except (signing.BadSignature, Blob.DoesNotExist):
        raise ValidationError(
            "This preview has been used, or is out of date. Look at the queue's items before you upload the file again."
        ) from None


def _describe_items(upload: tables.Upload) -> dict[str, object]:
    duplicates = upload.find_duplicates()
    headings, *cells = tables.preview_rows(list(islice(upload.items(), PREVIEW_ROWS)))
    return {
        "header_row": upload.header_row,
        "headings": headings,
        "rows": list(zip(upload.row_numbers, cells, strict=False)),
        "row_count": len(upload),
        "new_count": len(upload) - len(duplicates),
        "duplicates": upload.list_duplicates(duplicates),
    }


def _add(request: HttpRequest, upload: tables.Upload, previewed: Previewed) -> HttpResponse | str:
    # With the key, a double click adds the items once.
    duplicates = upload.save(caller_of(request), digest(f"upload:{upload.queue.pk}:{request.POST['previewed']}"))
    Blob.objects.filter(pk=previewed.blob_id).delete()
    if len(duplicates) <= adding.MAX_LISTED_DUPLICATES:
        return upload.summarize(duplicates)
    return display.page(
        request,
        "queues/uploaded.html",
        f"Uploaded {previewed.name} to {upload.queue}",
        queue=upload.queue,
        back=upload.queue.get_absolute_url(),
        new_count=len(upload) - len(duplicates),
        duplicates=upload.list_duplicates(duplicates),
    )
