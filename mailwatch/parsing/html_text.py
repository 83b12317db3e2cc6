"""Extracts the text that a reader of an HTML mail sees."""

import re
from html.parser import HTMLParser

HIDDEN_TAGS = {"style", "script", "title", "template"}
HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
BLOCK_TAGS = {"p", "div", "br", "tr", "li", "table", "blockquote", "pre", "hr", *HEADING_TAGS}
CELL_TAGS = {"td", "th"}


def visible_text(html: str) -> str:
    parser = _TextCollector()
    parser.feed(html)
    parser.close()
    lines = [line.strip() for line in "".join(parser.pieces).splitlines()]
    return "\n".join(line for line in lines if line)


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.open_hidden_tag = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "body":
            self.open_hidden_tag = ""  # A tag in the head that is never closed must not hide the body.
        elif tag in HIDDEN_TAGS and not self.open_hidden_tag:
            self.open_hidden_tag = tag

        if tag in BLOCK_TAGS:
            self.pieces.append("\n")
        elif tag in CELL_TAGS:
            self.pieces.append(" ")

    def handle_endtag(self, tag: str) -> None:
        if tag == self.open_hidden_tag:
            self.open_hidden_tag = ""
        if tag in BLOCK_TAGS:
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self.open_hidden_tag:
            self.pieces.append(re.sub(r"\s+", " ", data))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Skips `<![...]>` as a comment. Word writes these, and HTMLParser raises on some.

        Neither method is documented, but there is no other hook. A test in test_message.py covers it.
        """
        return self.parse_bogus_comment(i)
