// The server shows times in the viewer's zone.
{
  const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
  document.cookie = `timezone=${zone}; path=/; max-age=31536000; samesite=lax`;
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Null when the server is away or the session has ended; the caller simply tries again later.
async function ask(url, options = {}) {
  try {
    const response = await fetch(url, { headers: { "X-Live": "1" }, ...options });
    return response.ok && !response.redirected ? response : null;
  } catch {
    return null;
  }
}

// Parts marked data-live are replaced by the same parts of a fresh copy of the page.
async function keepLive() {
  const inUse = (part) => part.querySelector("input:checked, :active") || !getSelection().isCollapsed;
  const withoutTokens = (part) => part.innerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");
  const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, withoutTokens(part)]));
  await pause(1000);
  while (document.querySelector("[data-live]")) {
    const asked = performance.now();
    const response = !document.hidden && (await ask(location.href));
    document.getElementById("stale")?.classList.toggle("gone", response !== null);
    if (response) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) {
        const next = fresh.getElementById(part.id);
        if (!next || inUse(part) || shown.get(part.id) === withoutTokens(next)) continue;
        shown.set(part.id, withoutTokens(next));
        const scrolled = [...part.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
        part.replaceChildren(...next.childNodes);
        part.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
        // The theme binds its row checkboxes once, when the page loads.
        const boxes = part.querySelectorAll("tr input.action-select");
        if (boxes.length) window.Actions?.(boxes, { parent: part });
      }
    }
    await pause(Math.max(2000, 10 * (performance.now() - asked)));
  }
}

async function followLog(log) {
  const decoder = new TextDecoder();
  let offset = 0;
  for (let isOver = false; !isOver; await pause(700)) {
    const response = await ask(`${log.dataset.log}?after=${offset}`);
    if (!response) continue;
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 30;
    const text = decoder.decode(await response.arrayBuffer(), { stream: true });
    if (text) log.append(text.replace(/\x1b\[[0-9;]*[A-Za-z]/g, ""));
    if (isAtEnd) log.scrollTop = log.scrollHeight;
    offset = response.headers.get("X-Offset");
    isOver = response.headers.has("X-Ended");
  }
}

function hideWhatDoesNotApply(form) {
  const choosers = [...form.querySelectorAll("[data-hides]")];
  const row = (name) => form.querySelector(`[name="${name}"]`)?.closest(".form-row");
  const update = () => {
    const hides = choosers.map((chooser) => JSON.parse(chooser.dataset.hides));
    const hidden = new Set();
    choosers.forEach((chooser, index) => {
      if (!hidden.has(chooser.name)) hides[index][chooser.value]?.forEach((name) => hidden.add(name));
    });
    for (const name of hides.flatMap(Object.values).flat()) row(name)?.classList.toggle("gone", hidden.has(name));
  };
  form.addEventListener("change", update);
  update();
}

// Sends the form as it stands, and shows the server's answer: the next firings, or what a filter matches.
function previewWhileTyping(box) {
  const form = box.closest("form");
  let latest = 0;
  const update = async () => {
    const mine = ++latest;
    await pause(200);
    const response = mine === latest && (await ask(box.dataset.preview, { method: "POST", body: new FormData(form) }));
    const markup = response && (await response.text());
    if (response && mine === latest) box.innerHTML = markup;
  };
  form.addEventListener("input", update);
  update();
}

// The theme's tabs and its Filters button are links without an address, which the keyboard cannot reach.
function reachByKeyboard(link) {
  link.tabIndex = 0;
  link.role = "button";
  link.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    link.click();
  });
}

addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("#content-main a:not([href])").forEach(reachByKeyboard);
  for (const filter of document.querySelectorAll("[data-go]")) {
    filter.addEventListener("change", () => (location.search = filter.value));
  }
  keepLive();
  document.querySelectorAll("[data-log]").forEach(followLog);
  document.querySelectorAll("form:has([data-hides])").forEach(hideWhatDoesNotApply);
  document.querySelectorAll("[data-preview]").forEach(previewWhileTyping);
});
