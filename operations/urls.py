"""The URL that Prometheus reads."""

from django.urls import path

from operations.metrics import metrics

urlpatterns = [path("metrics", metrics)]
