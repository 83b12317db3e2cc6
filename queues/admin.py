import json
from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.db.models import Min, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest
from django.urls import URLPattern
from django.utils import timezone
from django.utils.text import Truncator

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.config import documents
from orchestrator.console import display
from orchestrator.console.actions import Action, ActionForm, SpreadsheetForm
from orchestrator.console.config_admin import ConfigAdmin, YamlInput
from orchestrator.console.exports import export_actions
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, Panel, ScopedAdmin, ScopedFilter
from orchestrator.console.widgets import TextInput, options_of
from orchestrator.tables.writing import write_table
from queues import adding, settling, tables
from queues.editing import item_counts
from queues.models import FAILED_OR_ABANDONED, Attempt, AttemptResult, Item, ItemStatus, Queue


def item_panel(title: str, items: QuerySet[Item], more_url: str = "") -> Panel:
    latest = items.select_related("queue").defer("data", "output").order_by("-pk")[:15]
    return Panel(title, "queues/items.html", {"items": latest}, more_url)


class ItemForm(ActionForm):
    def prepare(self) -> None:
        item = self.subjects[0] if isinstance(self.subjects[0], Item) else Item()
        for name in (adding.FIELDS[0], "data", *adding.FIELDS[1:]):
            field: Any = Item._meta.get_field(name)
            value = getattr(item, name)
            value = timezone.localtime(value) if value and name in tables.MOMENTS else value
            options: dict[str, Any] = options_of(field) | {
                "initial": field.as_text(value) if hasattr(field, "as_text") else value
            }
            self.fields[name] = YamlInput(field, **options) if name == "data" else TextInput(**options)
        self.fields["data"].help_text = "One name: value on each line, or any JSON."


@admin.register(Queue)
class QueueAdmin(ConfigAdmin):
    menu = Menu("Automate", 2, "stacks")
    is_live = True
    list_display = ["name", "new", "in_progress", "done", "failed", "abandoned", "oldest", "folder"]
    list_filter = [("folder", ScopedFilter)]
    list_select_related = ["folder"]
    empty_hint = "A queue holds work for robots, one item for each invoice or case."

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        available = Item.objects.filter(queue__in=rows, is_available=True).values_list("queue")
        oldest = dict(available.annotate(Min("available_at")))
        for queue, counts in zip(rows, item_counts(rows), strict=True):
            queue.counts, queue.waiting_since = counts, oldest.get(queue.pk)

    def _count(self, queue: Any, status: str) -> str:
        url = display.list_url(Item, queue__id__exact=queue.pk, status__exact=status)
        return display.link(url, f"{queue.counts[status]:,}") if queue.counts[status] else "0"

    def new(self, queue: Any) -> str:
        return self._count(queue, "new")

    def in_progress(self, queue: Any) -> str:
        return self._count(queue, "in_progress")

    def done(self, queue: Any) -> str:
        return self._count(queue, "done")

    def failed(self, queue: Any) -> str:
        return self._count(queue, "failed")

    def abandoned(self, queue: Any) -> str:
        return self._count(queue, "abandoned")

    @admin.display(description="Oldest has waited")
    def oldest(self, queue: Any) -> str:
        return display.duration(queue.waiting_since and timezone.now() - queue.waiting_since)

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        self.prepare_rows(request, [subject])
        done = Attempt.objects.filter(item__queue=subject, ending=AttemptResult.DONE)
        recent = {"hour": timedelta(hours=1), "24 hours": timedelta(days=1)}
        return [
            *((label, self._count(subject, status)) for status, label in ItemStatus.choices),
            ("Oldest has waited", self.oldest(subject)),
            *(
                (f"Done in the last {name}", done.filter(finished_at__gt=timezone.now() - span).count())
                for name, span in recent.items()
            ),
        ]

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        return [item_panel("Latest items", subject.items.all(), display.list_url(Item, queue__id__exact=subject.pk))]

    def _report(self, request: HttpRequest, queue: Queue, added: adding.Added) -> str:
        audit.record(caller_of(request), "added items to", queue, {"items": (None, len(added.items))})
        return str(added)

    @Action("Add item", "add", "changed", form=ItemForm, is_bulk=False)
    def add_item(self, request: HttpRequest, queue: Queue, **entry: Any) -> str:
        return self._report(
            request, queue, adding.add(queue, [adding.ItemReader(queue).read(entry)], caller_of(request).name)
        )

    @Action(
        "Upload items",
        "upload",
        "changed",
        form=SpreadsheetForm,
        explanation=f"Each row becomes an item. Columns other than {', '.join(adding.FIELDS)} become its data.",
        is_bulk=False,
    )
    def upload(self, request: HttpRequest, queue: Queue, file: tuple[str, bytes], encoding: str) -> str:
        return self._report(request, queue, tables.upload(queue, file[1], caller_of(request).name, encoding))


def search_items(items: QuerySet[Item], text: str) -> QuerySet[Item]:
    """SQLite stores JSON with letters such as æ escaped, and PostgreSQL does not."""
    found = Q(reference__icontains=text)
    for spelling in {text, json.dumps(text)[1:-1]}:
        found |= Q(data_as_text__icontains=spelling)
    return items.alias(data_as_text=Cast("data", TextField())).filter(found)


@admin.register(Item)
class ItemAdmin(ScopedAdmin):
    menu = Menu("Watch", 4, "checklist", "Queue items")
    is_live = True
    list_display = ["__str__", "queue", "state", "summary", "created", "problem"]
    list_filter = ["status", ("queue", ScopedFilter)]
    list_select_related = ["queue"]
    search_fields = ["reference"]
    search_help_text = "Search references and data"
    ordering = ["-pk"]
    empty_hint = "Items come from scripts, the API, triggers, or an upload on a queue's page."

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        return search_items(queryset, search_term.strip()) if search_term.strip() else queryset, False

    def get_actions(self, request: HttpRequest, *_: Any, **__: Any) -> dict[str, Any]:
        def export(items: QuerySet[Item], chosen_format: str) -> bytes:
            return write_table(tables.rows_of(items.iterator()), chosen_format, "items")

        return super().get_actions(request) | export_actions("items", export)

    @admin.display(description="Status")
    def state(self, item: Item) -> str:
        return display.badge(item.status)

    @admin.display(description="Data")
    def summary(self, item: Item) -> str:
        data = item.data
        text = ", ".join(f"{key}: {value}" for key, value in data.items()) if isinstance(data, dict) else str(data)
        return Truncator(text).chars(80)

    def created(self, item: Item) -> str:
        return display.local_time(item.created_at)

    @admin.display(description="Error")
    def problem(self, item: Item) -> str:
        return item.error[:150]

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        advice = (
            " Check whether its work was done, then retry it or mark it as done."
            if subject.status == ItemStatus.ABANDONED
            else ""
        )
        return [("bad", subject.error + advice)] if subject.error else []

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        item = subject
        times = {
            "Created": item.created_at,
            "Not before": item.not_before,
            "Deadline": item.deadline,
            "Finished": item.finished_at,
        }
        return [
            ("Status", self.state(item)),
            ("Queue", display.link(item.queue)),
            ("Reference", item.reference),
            ("Tags", ", ".join(item.tags)),
            ("Priority", Item._meta.get_field("priority").write(item.priority)),
            ("Added by", item.created_by),
            *(("Event", display.link(event)) for event in caller_of(request).restrict(item.events.defer("data"))),
            *((label, display.local_time(at)) for label, at in times.items() if at),
            ("Held by", display.link(item.job) if item.job and item.status == ItemStatus.IN_PROGRESS else None),
            *(("File", display.link(self.url("file", item.pk, file.pk), file)) for file in item.files.order_by("pk")),
        ]

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        texts = {"Data": subject.data, "Output": subject.output}
        attempts = subject.attempts.select_related("job").order_by("pk")
        return [
            *(
                Panel(title, "console/text.html", {"text": documents.dump(value)})
                for title, value in texts.items()
                if value not in (None, {})
            ),
            Panel("Attempts", "queues/attempts.html", {"attempts": attempts}),
        ]

    def more_urls(self) -> list[URLPattern]:
        return [self.file_route(lambda item: item.files)]

    @Action(
        "Retry",
        "replay",
        "put back in line",
        when=lambda item: item.status in FAILED_OR_ABANDONED,
        is_main=True,
        note=lambda item: "Its robot may have done the work already." if item.status == ItemStatus.ABANDONED else "",
    )
    def retry(self, request: HttpRequest, item: Item, **entry: Any) -> None:
        audit.record(caller_of(request), "edited and retried" if entry else "retried", settling.retry(item.pk, entry))

    @Action(
        "Edit and retry",
        "edit",
        "put back in line",
        when=lambda item: item.status in {*FAILED_OR_ABANDONED, ItemStatus.NEW},
        form=ItemForm,
        is_bulk=False,
    )
    def edit(self, request: HttpRequest, item: Item, **entry: Any) -> None:
        self.retry(request, item, **entry)

    @Action(
        "Mark as done",
        "check",
        "marked as done",
        when=settling.may_be_marked_done,
        explanation="Say so only if you have seen that its work is done.",
    )
    def mark_done(self, request: HttpRequest, item: Item) -> None:
        settling.mark_done(item.pk)
        audit.record(caller_of(request), "marked as done", item)

    @Action(
        "Delete",
        "delete",
        "deleted",
        Role.EDITOR,
        explanation="This cannot be undone.",
        is_dangerous=True,
        removes=True,
    )
    def delete(self, request: HttpRequest, item: Item) -> None:
        settling.delete(item.pk, caller_of(request))
