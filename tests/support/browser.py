from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.services import require

QUIET = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    path = require("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser


def logged_in(browser, url, password, user="admin", **options):
    """A page that notes, in `page.complaints`, every console error and every request to another server."""
    page = browser.new_context(base_url=url, **{"viewport": {"width": 1440, "height": 900}} | options).new_page()
    page.complaints = []
    page.on(
        "console", lambda message: message.type == "error" and page.complaints.append(f"{page.url}: {message.text}")
    )
    page.on("pageerror", lambda error: page.complaints.append(f"{page.url}: {error}"))
    page.on(
        "request",
        lambda request: request.url.startswith((url, "data:", "blob:")) or page.complaints.append(request.url),
    )
    page.goto("/")
    page.get_by_label("Username").fill(user)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url("**/admin/")
    return page
