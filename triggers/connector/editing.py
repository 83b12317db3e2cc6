from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from triggers.connector.models import Connection
from triggers.polling.editing import PolledRules


class ConnectionRules(PolledRules[Connection]):
    def check_caller(self, subject: Connection, caller: Caller) -> None:
        super().check_caller(subject, caller)
        before_and_after = filter(None, [subject.stored(), subject])
        if not caller.is_administrator and any(each.driver.administrators_only for each in before_and_after):
            raise ValidationError({"connector": "Only an administrator may set up or change this kind of connection."})
