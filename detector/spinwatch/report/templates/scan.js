// Searches and sorts the runs that are on the page. Without it they are all shown, the most wasteful first.
"use strict";
const search = document.getElementById("search");
const list = document.getElementById("runs");
const runs = [...list.querySelectorAll("article")];

function matches(run, text) {
  const { names, stuck, called } = run.dataset;
  const [, field, tool] = text.match(/^(stuck|called):\s*(.*)/) ?? [];
  if (field) return run.dataset[field].toLowerCase().split("\n").includes(tool);
  return [names, stuck, called].some((each) => each.toLowerCase().includes(text));
}

function filter() {
  const text = search.value.trim().toLowerCase();
  for (const run of runs) run.hidden = !matches(run, text);
  const shown = runs.filter((run) => !run.hidden).length;
  document.getElementById("matches").value = text ? `${shown} of ${runs.length}` : runs.length;
  document.getElementById("overview").hidden = Boolean(text);
  document.getElementById("filter").hidden = !text;
  scrollTo(0, 0);
}

function sort() {
  const key = document.getElementById("sort").value;
  const sign = document.getElementById("ascending").checked ? 1 : -1;
  list.append(...[...runs].sort((one, other) => sign * (one.dataset[key] - other.dataset[key])));
}

for (const [id, onInput] of [["search-form", filter], ["sort-form", sort]]) {
  const form = document.getElementById(id);
  form.hidden = !runs.length;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", onInput);
}

for (const link of document.querySelectorAll("[data-search], #clear")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    search.value = link.dataset.search ?? "";
    filter();
  });
}

// A link to a step opens its table and its whole text.
list.addEventListener("click", (event) => {
  const step = event.target.hash && document.getElementById(event.target.hash.slice(1));
  if (!step) return;
  for (const details of [step.closest("details"), ...step.querySelectorAll("details")]) details.open = true;
});
