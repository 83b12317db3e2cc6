"""Submits a form of the console as a browser would."""

from tests.orchestrator.console.markup import parse


def values_in(html):
    """Returns what a browser would post for the page's main form."""
    form = next(form for form in parse(html).iter("form") if form.get("id", "").endswith("_form"))
    values = {}
    for element in form.iter():
        name = element.get("name")
        if element.tag == "select":
            options = list(element.iter("option"))
            chosen = [option for option in options if "selected" in option.attrib]
            if not chosen and "multiple" not in element.attrib:
                chosen = options[:1]
            values[name] = [option.get("value") for option in chosen]
        elif element.tag == "textarea":
            values[name] = ["".join(element.itertext()).removeprefix("\n")]
        elif element.tag == "input" and element.get("type") != "checkbox":
            values[name] = [element.get("value", "")]
        elif element.tag == "input" and "checked" in element.attrib:
            values.setdefault(name, []).append(element.get("value", "on"))
    return {name: value for name, value in values.items() if name}


def submit(client, url, changes):
    """Opens the form and saves it with these changes. Returns its errors, or None if it was accepted."""
    response = client.post(url, values_in(client.get(url).text) | changes)
    return None if response.status_code == 302 else response.context["adminform"].form.errors


def edit_url(subject):
    return f"{subject.get_absolute_url()}?edit"
