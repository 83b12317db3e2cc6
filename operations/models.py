from operations.openorchestrator.models import Imported

__all__ = ["Imported"]
