from mailwatch.models.mailboxes import Mailbox, is_same_account_and_folder, split_mail_folder
from mailwatch.models.state import Cursor, EarlierSettings, Position, PreviousFolder, SeenMail, UidRestarts
from mailwatch.models.triggers import FILTER_FIELDS, MailTrigger

__all__ = [
    "FILTER_FIELDS",
    "Cursor",
    "EarlierSettings",
    "MailTrigger",
    "Mailbox",
    "Position",
    "PreviousFolder",
    "SeenMail",
    "UidRestarts",
    "is_same_account_and_folder",
    "split_mail_folder",
]
