// The browser side of the forms of connector triggers and mail triggers.

// Offers only the objects and events that the chosen connection has. See triggers/connector/choices.py.
function showChoicesOfConnection(form) {
  for (const input of form.querySelectorAll(":is(select, input)[data-by-connection]")) {
    const names = JSON.parse(input.dataset.byConnection)[form.elements.connection.value] ?? [];
    if (input.type === "checkbox") {
      input.disabled = !names.includes(input.value);
      input.closest("label").parentElement.classList.toggle("is-hidden", input.disabled);
      continue;
    }
    for (const option of input.options) {
      option.hidden = option.disabled = option.value !== "" && !names.includes(option.value);
    }
    if (!names.includes(input.value)) input.value = names.length === 1 ? names[0] : "";
  }
}

function setUpConnectionChoices(form) {
  form.elements.connection.addEventListener("input", () => showChoicesOfConnection(form));
  showChoicesOfConnection(form);
}

// Posts the unsaved form when the button is pressed, and shows the response in the element that the button controls.
function setUpFormTest(button) {
  const result = document.getElementById(button.getAttribute("aria-controls"));
  button.addEventListener("click", async () => {
    button.disabled = true;
    result.innerHTML = '<p class="notice plain">Testing…</p>';
    const response = await tryFetch(button.dataset.test, { method: "POST", body: new FormData(button.form) });
    result.innerHTML = response ? await response.text() : '<p class="notice bad">The server did not answer.</p>';
    button.disabled = false;
  });
}

addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("form:has([data-by-connection])").forEach(setUpConnectionChoices);
  document.querySelectorAll("[data-test]").forEach(setUpFormTest);
});
