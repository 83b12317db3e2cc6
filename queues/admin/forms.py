"""The forms that add, edit and upload queue items."""

from django import forms
from django.utils import timezone

from orchestrator.config.fields import NotationField
from orchestrator.console.actions import ActionForm, SpreadsheetForm
from orchestrator.console.typevars import M
from orchestrator.console.widgets import TextInput, YamlInput, form_field_options
from queues import adding
from queues.models import Item, Queue

# The order of the form: the reference, the data, and then the optional settings.
FIELD_NAMES = ("reference", "data", *(name for name in adding.FIELDS if name != "reference"))


class ItemForm(ActionForm[M]):
    """It passes most values on as text, so that `adding.ItemReader` parses them as it does for the API."""

    def add_item_fields(self, item: Item) -> None:
        """Adds the fields, with the item's values as their initial values."""
        model_fields = {field.name: field for field in Item._meta.fields}
        for name in FIELD_NAMES:
            model_field = model_fields[name]
            value = model_field.value_from_object(item)
            if value and name in adding.DATETIME_FIELDS:
                value = timezone.localtime(value)
            if isinstance(model_field, NotationField):
                value = model_field.as_text(value)

            options = form_field_options(model_field)
            options["initial"] = value
            if name == "data":
                options["help_text"] = "Write one 'name: value' on each line, or any JSON."
                self.fields[name] = YamlInput(model_field, **options)
            else:
                self.fields[name] = TextInput(**options)


class AddItemForm(ItemForm[Queue]):
    def prepare(self) -> None:
        self.add_item_fields(Item())


class EditItemForm(ItemForm[Item]):
    def prepare(self) -> None:
        self.add_item_fields(self.subjects[0])


class UploadForm(SpreadsheetForm[Queue]):
    reference_column = forms.CharField(
        required=False, help_text="The heading of the column that has each item's reference, if it is not 'reference'."
    )
    # The preview sends this in place of the file.
    previewed = forms.CharField(required=False, widget=forms.HiddenInput)

    field_order = ["file", "reference_column"]

    def prepare(self) -> None:
        if "previewed" in self.data:
            del self.fields["file"]
        else:
            del self.fields["previewed"]
