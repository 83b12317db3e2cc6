from triggers import kinds

urlpatterns = [pattern for module in kinds.import_from_each("urls") for pattern in module.urlpatterns]
