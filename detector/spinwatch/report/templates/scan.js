// Searches and sorts the runs that are on the page. Without it they are all shown, the most wasteful first.
"use strict";
const controls = document.getElementById("controls");
const search = document.getElementById("search");
const list = document.getElementById("runs");
const runs = [...list.querySelectorAll("article")];

function filter() {
  const wanted = search.value.trim().toLowerCase();
  for (const run of runs) {
    run.hidden = !run.dataset.names.toLowerCase().includes(wanted);
  }
  const shown = runs.filter((run) => !run.hidden).length;
  document.getElementById("matches").value = wanted ? `${shown} of ${runs.length} runs` : "";
}

function sort() {
  const key = document.getElementById("sort").value;
  const sign = document.getElementById("ascending").checked ? 1 : -1;
  list.append(...[...runs].sort((one, other) => sign * (one.dataset[key] - other.dataset[key])));
}

if (controls) {
  controls.hidden = false;
  controls.addEventListener("submit", (event) => event.preventDefault());
  controls.addEventListener("input", (event) => (event.target === search ? filter() : sort()));
  // A link to a run must not lead to one that the search hides.
  for (const link of document.querySelectorAll("a[href^='#run-']")) {
    link.addEventListener("click", () => {
      search.value = "";
      filter();
    });
  }
}
