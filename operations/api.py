from ninja import Router

from operations.openorchestrator import api as openorchestrator

router = Router()
router.add_router("/openorchestrator", openorchestrator.router)
