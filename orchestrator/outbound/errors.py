from datetime import timedelta

from django.core.exceptions import ValidationError


class PollError(ValidationError):
    """Its text is for the operator, and holds no secret. A Test button shows it as it is."""

    def __init__(
        self, message: str, *, is_login: bool = False, retry_after: timedelta | None = None, backs_off: bool = True
    ) -> None:
        super().__init__(message)
        self.is_login, self.retry_after, self.backs_off = is_login, retry_after, backs_off

    def __str__(self) -> str:
        return str(self.message)
