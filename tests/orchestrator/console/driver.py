"""Drives the console in a browser, for tests/e2e/test_console.py."""

import re

from playwright.sync_api import expect

TIMEOUT_MS = 30_000


class Operator:
    """Finds links, buttons and fields by their visible text, as a person does."""

    def __init__(self, page):
        self.page = page
        self.main = page.locator("#main")

    def open(self, sidebar_entry, link=None):
        """Opens an entry of the sidebar, and then a link on its page if one is given."""
        # The name of a sidebar link starts with the name of its icon.
        name = re.compile(rf"\b{sidebar_entry}\s*$")
        self.page.locator("#nav-sidebar-apps").get_by_role("link", name=name).click()
        self.page.wait_for_load_state()
        if link:
            self.follow(link)

    def follow(self, link):
        self.main.get_by_role("link", name=link, exact=True).first.click()
        self.page.wait_for_load_state()

    def press(self, button):
        self.page.wait_for_load_state()
        self.main.get_by_role("button", name=button, exact=True).click()

    def field(self, label):
        """Finds a visible field. The label of a required field ends with an asterisk."""
        return self.main.get_by_label(re.compile(rf"^\s*{re.escape(label)}\s*\*?\s*$")).locator("visible=true")

    def fill(self, values):
        """Fills in fields by their labels. A nested dict has the fields of the tab with that label."""
        self.page.wait_for_load_state()
        for label, value in values.items():
            field = self.field(label)
            if isinstance(value, dict):
                self.press(label)
                self.fill(value)
            elif isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(str(value))

    def add(self, sidebar_entry, values):
        self.open(sidebar_entry, "Add")
        self.fill(values)
        self.press("Save")
        self.sees("was added")

    def fill_new_trigger(self, kind, values):
        """Fills in the form of a trigger with a name such as "By schedule", but does not save it."""
        self.open("Triggers", "Add")
        self.main.get_by_role("heading", name=kind, exact=True).click()
        self.sees(f"New {kind.lower()} trigger")
        self.fill({"Main": {"Name": f"By {kind.lower()}", "Process": "Clerk"}} | values)

    def add_trigger(self, kind, values):
        self.fill_new_trigger(kind, values)
        self.press("Save")
        self.sees("was added")

    def sees(self, text, within="#main"):
        """Waits until the text is visible, and fails if it does not appear."""
        expect(self.page.locator(within)).to_contain_text(text, timeout=TIMEOUT_MS, use_inner_text=True)

    def row(self, text):
        return self.page.locator("#result_list tr", has_text=text)

    def upload_triggers(self, csv_text):
        self.open("Triggers", "Import")
        file = {"name": "triggers.csv", "mimeType": "text/csv", "buffer": csv_text.encode()}
        self.main.locator("input[type=file]").set_input_files(file)
        self.press("Show the changes")
