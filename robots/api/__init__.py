"""Collects the routes for jobs, assets, packages and maintenance periods."""

from ninja import Router

from robots.api import assets, jobs, maintenance, packages

router = Router()
for module in (jobs, assets, packages, maintenance):
    router.add_router("", module.router)
