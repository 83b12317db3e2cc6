"""Parses the Link header of RFC 8288.

httpx drops valid links, such as one with a semicolon in its address or with `rel="next last"`.
"""

import re

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_LINK = re.compile(rf'<(?P<target>[^<>]*+)>(?P<parameters>(?:{_QUOTED}|[^,"<])*+)')
_PARAMETER = re.compile(rf";\s*+(?P<name>[^\s;=]++)\s*+(?:=\s*+(?P<value>{_QUOTED}|[^;]*+))?")


def next_link(header: str) -> str:
    """Returns the address of the next page, or "" if there is none."""
    for link in _LINK.finditer(header):
        parameters: dict[str, str] = {}
        for name, value in _PARAMETER.findall(link["parameters"].lower()):
            parameters.setdefault(name, value.strip("\"' "))
        # Sentry always sends a next link, and says in `results` whether that page has anything.
        if "next" in parameters.get("rel", "").split() and parameters.get("results") != "false":
            return link["target"].strip()
    return ""
