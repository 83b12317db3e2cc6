"""Django finds an app's models here. Each is defined beside the code that it serves."""

from orchestrator.access.models import Folder, Identity, Membership, UserToken
from orchestrator.alerts.models import Alert, Channel, Delivery
from orchestrator.blobs import Blob, BlobPart
from orchestrator.pulse import Pulse

__all__ = ["Alert", "Blob", "BlobPart", "Channel", "Delivery", "Folder", "Identity", "Membership", "Pulse", "UserToken"]
