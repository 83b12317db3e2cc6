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


def post_forms(html):
    """Returns the forms that change something. The header's form only logs out."""
    forms = [form for form in parse(html).iter("form") if form.get("method") == "post"]
    return [form for form in forms if not form.get("action", "").endswith("/logout/")]


def values_of(form):
    """Returns what a browser would post for the form, without a button: a list of values for each name."""
    values = {}
    for element in form.iter():
        name = element.get("name")
        if name and "disabled" not in element.attrib and "__prefix__" not in name:
            values.setdefault(name, []).extend(_values_of_field(element))
    return values


def _values_of_field(element):
    if element.tag == "textarea":
        return ["".join(element.itertext()).removeprefix("\n").replace("\n", "\r\n")]
    if element.tag == "select":
        options = list(element.iter("option"))
        chosen = [option for option in options if "selected" in option.attrib]
        if "multiple" not in element.attrib:
            chosen = chosen or options[:1]
        return [option.get("value") for option in chosen]
    if element.tag != "input" or element.get("type") in {"file", "submit"}:
        return []
    if element.get("type") in {"checkbox", "radio"}:
        return [element.get("value", "on")] if "checked" in element.attrib else []
    return [element.get("value", "")]


def open_form(client, url):
    """Returns the values of the page's only form."""
    return values_on(client.get(url))


def values_on(response):
    [form] = post_forms(response.text)
    return values_of(form)
