"""The text that an import prints."""

from collections import Counter
from dataclasses import dataclass, field

from orchestrator.text.words import pluralize


@dataclass
class Report:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # By noun and verb: ("queue", "created").
    firings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def count(self, noun: str, verb: str, number: int = 1) -> None:
        self.counts[noun, verb] += number

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def __str__(self) -> str:
        changes = []
        for (noun, verb), number in self.counts.items():
            if number:
                changes.append(f"{verb} {pluralize(number, noun)}")
        sections = {
            "Imported": changes or ["nothing new"],
            "When the triggers will fire, once they are enabled": self.firings,
            "What you need to do": self.warnings,
        }
        output = []
        for title, lines in sections.items():
            if lines:
                output.append(f"{title}:")
                output += [f"  {line}" for line in dict.fromkeys(lines)]  # This drops repeated lines.
        return "\n".join(output)
