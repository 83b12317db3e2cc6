"""Finds the latest few rows that belong to each of many others, in one query."""

from django.db.models import Model, QuerySet, Subquery
from django.db.models.functions import JSONArray


def latest_ids_for_each(owners: QuerySet[Model], rows: QuerySet[Model], count: int) -> list[int]:
    """Returns the `count` highest ids of `rows` for each owner, in one list. `rows` names its owner with OuterRef."""
    # Each subquery is one index lookup, so an owner with a long history is as fast as a new one.
    newest_first = rows.order_by("-pk").values("pk")
    subqueries = [Subquery(newest_first[index : index + 1]) for index in range(count)]
    ids = []
    for ids_of_owner in owners.values_list(JSONArray(*subqueries), flat=True):
        ids += [row_id for row_id in ids_of_owner if row_id is not None]
    return ids
