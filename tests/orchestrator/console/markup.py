"""Parses a page into an ElementTree, so that a test can check what a browser would get."""

from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

VOID_TAGS = {"br", "hr", "img", "input", "link", "meta"}


class TreeParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.root = Element("document")
        self.open_elements = [self.root]

    def handle_starttag(self, tag, attrs):
        element = SubElement(self.open_elements[-1], tag, {name: value or "" for name, value in attrs})
        if tag not in VOID_TAGS:
            self.open_elements.append(element)

    def handle_endtag(self, tag):
        if any(element.tag == tag for element in self.open_elements):
            while self.open_elements.pop().tag != tag:
                pass

    def handle_data(self, data):
        SubElement(self.open_elements[-1], "text").text = data


def parse(html):
    parser = TreeParser()
    parser.feed(html)
    return parser.root


def with_class(root, class_name):
    return [element for element in root.iter() if class_name in element.get("class", "").split()]


def text_of(element):
    """Returns the words in an element. An icon is left out, although its name is text in the HTML."""
    icons = with_class(element, "material-symbols-outlined")
    icon_texts = {text for icon in icons for text in icon.iter("text")}
    pieces = [text.text for text in element.iter("text") if text not in icon_texts]
    return " ".join("".join(pieces).split())
