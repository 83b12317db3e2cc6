"""The address that other systems send a webhook's requests to."""

from django.urls import path

from triggers.webhook.views import receive

urlpatterns = [path("hooks/<str:name>", receive, name="webhook")]
