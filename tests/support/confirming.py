"""Reads and submits the console's pages as a browser would."""

from html import unescape


def open_action(client, subject, action):
    """Returns the text of an action's confirmation page, and the values that its form would send."""
    response = client.get(action_url(subject, action), {"ids": subject.pk})
    fields = [field for field in response.context["form"] if field.value() is not None]
    values = {field.html_name: str(field.value()).removeprefix("\n").replace("\n", "\r\n") for field in fields}
    return unescape(response.text), values


def confirm(client, subject, action, values=None):
    """Returns the text of the page that follows."""
    values = {"ids": subject.pk, "confirmed": "1"} | (values or {})
    return unescape(client.post(action_url(subject, action), values, follow=True).text)


def page_of(client, subject, query=""):
    return unescape(client.get(subject.get_absolute_url() + query).text)


def listed(client, url, **query):
    return list(client.get(url, query).context["cl"].result_list)


def action_url(subject, action):
    return f"/admin/{subject._meta.app_label}/{subject._meta.model_name}/do/{action}/"
