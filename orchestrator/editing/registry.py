"""The lists of the configuration file. Registering a model gives it YAML, CSV and API routes."""

from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from django.db.models import QuerySet

from orchestrator.config.models import ConfigModel, NamedPerFolder
from orchestrator.editing.rules import EditRules, M, register_rules


@dataclass(eq=False)
class ConfigList:
    name: str
    model: type[ConfigModel]
    # Subclasses of `model`, by the section that chooses each: `schedule` in a trigger.
    kinds: dict[str, type[ConfigModel]] = field(default_factory=dict)

    @property
    def noun(self) -> str:
        return str(self.model._meta.verbose_name)

    @property
    def models(self) -> list[type[ConfigModel]]:
        return list(self.kinds.values()) or [self.model]

    @property
    def named_per_folder(self) -> bool:
        return issubclass(self.model, NamedPerFolder)

    def rows(self) -> QuerySet[Any]:
        """All its objects, with all that writing them out reads."""
        related = references(self.model)
        for kind in self.kinds.values():
            child = str(kind._meta.model_name)
            related += [child, *(f"{child}__{name}" for name in references(kind) if name not in related)]
        links = [link.name for link in self.model._meta.many_to_many]
        rows = self.model._default_manager.prefetch_related(*links)
        return rows.select_related(*related) if related else rows

    def locked(self) -> QuerySet[Any]:
        """For a change, so that saving it undoes nothing that was done meanwhile."""
        return self.rows().select_for_update(of=["self"], no_key=True)


def references(model: type[ConfigModel]) -> list[str]:
    return [each.name for each in model._meta.fields if each.many_to_one and each.editable]


_lists: dict[str, ConfigList] = {}


def register(name: str, model: type[M], rules: EditRules[M] | None = None) -> None:
    _lists[name] = ConfigList(name, model)
    if rules:
        register_rules(model, rules)


def named(name: str) -> ConfigList:
    return _lists[name]


def list_of(model: type[Any]) -> ConfigList | None:
    return next((each for each in _lists.values() if issubclass(model, each.model)), None)


def in_order() -> list[ConfigList]:
    """Each list after the ones that it refers to."""
    sorter: TopologicalSorter[ConfigList] = TopologicalSorter()
    for _, each in sorted(_lists.items()):
        fields = [f for model in each.models for f in (*model._meta.fields, *model._meta.many_to_many)]
        targets = [list_of(f.related_model) for f in fields if f.editable and isinstance(f.related_model, type)]
        sorter.add(each, *(target for target in targets if target and target is not each))
    return list(sorter.static_order())
