from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from orchestrator.api.root import api
from orchestrator.console.site import console_site
from orchestrator.services.health import healthz

console_site().discover()

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("api/v1/", api.urls),
    path("healthz", healthz),
    *(path("", include(module)) for module in settings.URL_MODULES),
]
