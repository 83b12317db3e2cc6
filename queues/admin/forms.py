"""The form that uploads queue items."""

from django import forms

from orchestrator.console.actions import SpreadsheetForm
from queues.models import Queue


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
