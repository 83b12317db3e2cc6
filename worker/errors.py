class Refused(Exception):
    """Something that trying again will not mend. Its text is for the robot's operator."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(Exception):
    """The server did not answer this time."""


class CannotStart(Exception):
    """The script never ran, so the server may safely try the job again."""
