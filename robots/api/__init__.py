from ninja import Router

from robots.api import assets, holds, jobs, packages, protocol

router = Router()
for module in (jobs, assets, packages, holds):
    router.add_router("", module.router)
router.add_router("/robot", protocol.router)
