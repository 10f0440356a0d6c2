// Fetches the page again every few seconds and changes only what differs, so that focus and typing are kept.
"use strict";
const PERIOD_MS = 1000 * document.querySelector("main").dataset.refreshSeconds;
const PATIENCE_MS = 10000;
const stale = document.getElementById("stale");
const pause = document.getElementById("pause");
let updated = new Date();

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) {
    // The reader decides whether details are open.
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const before = [...old.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((child, index) => (before[index] ? patch(before[index], child) : old.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

function warn(cause) {
  const text = `This page is out of date: ${cause}. It shows how things stood at ${updated.toLocaleTimeString()}.`;
  if (stale.textContent !== text) stale.textContent = text;
  stale.hidden = false;
}

function isPaused() {
  return pause.getAttribute("aria-pressed") === "true";
}

async function update() {
  const options = { headers: { Accept: "text/html" }, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options);
  if (!response.ok) {
    warn(response.status === 401 ? "you are signed out" : `Spinwatch answered with status ${response.status}`);
    return;
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isPaused()) return;
  const focused = document.activeElement.id;
  patch(document.querySelector("main"), page.querySelector("main"));
  if (focused && document.activeElement.id !== focused) {
    document.getElementById(focused)?.focus({ preventScroll: true });
  }
  document.title = page.title;
  updated = new Date();
  stale.hidden = true;
}

async function keepUpdating() {
  if (isPaused()) {
    warn("updates are paused");
  } else if (!document.hidden) {
    await update().catch(() => warn("Spinwatch does not answer"));
  }
  setTimeout(keepUpdating, PERIOD_MS);
}

if (pause) {
  pause.hidden = false;
  pause.addEventListener("click", () => {
    pause.setAttribute("aria-pressed", String(!isPaused()));
    if (isPaused()) warn("updates are paused");
  });
  setTimeout(keepUpdating, PERIOD_MS);
}

document.addEventListener("change", (event) => {
  if (event.target.id === "service") event.target.form.submit();
});

// A link to a step opens the table that it is in.
document.addEventListener("click", (event) => {
  if (event.target.matches(".step-link[href^='#']")) document.getElementById("steps").open = true;
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (search && event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});
