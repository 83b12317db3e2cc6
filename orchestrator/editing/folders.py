"""The rules for saving and deleting an access folder."""

from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.access.models import Folder
from orchestrator.editing.rules import EditRules


class FolderRules(EditRules[Folder]):
    def check_caller(self, subject: Folder, caller: Caller) -> None:
        super().check_caller(subject, caller)
        if not caller.is_administrator:
            raise ValidationError("Only an administrator may create or change a folder.")

    def why_undeletable(self, subject: Folder, caller: Caller) -> str:
        if subject.is_built_in:
            return "it is the default folder"
        if not caller.is_administrator:
            return "only an administrator may delete a folder"
        return ""
