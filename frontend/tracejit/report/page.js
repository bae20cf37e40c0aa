"use strict";

function centerInPane(element) {
  const pane = element.closest(".pane");
  const [outer, inner] = [pane, element].map((each) => each.getBoundingClientRect());
  pane.scrollBy(
    inner.left + inner.width / 2 - outer.left - outer.width / 2,
    inner.top + inner.height / 2 - outer.top - outer.height / 2,
  );
}

function revealMarks(article, clicked) {
  for (const pane of article.querySelectorAll(".pane")) {
    const first = pane.querySelector(".marked") ?? pane.querySelector(".op");
    if (first && !pane.contains(clicked)) centerInPane(first);
  }
}

function showTab(article, chosen) {
  const sections = article.querySelectorAll("section");
  article.querySelectorAll("nav button").forEach((button, place) => {
    button.setAttribute("aria-pressed", button === chosen);
    sections[place].hidden = button !== chosen;
  });
  revealMarks(article, null);
}

function markSameLines(article, clicked) {
  const linesOf = (element) => JSON.parse(element.dataset.lines);
  const lines = new Set(clicked.classList.contains("marked") ? [] : linesOf(clicked));
  for (const element of article.querySelectorAll("[data-lines]"))
    element.classList.toggle("marked", linesOf(element).some((line) => lines.has(line)));
  if (lines.size > 0) revealMarks(article, clicked);
}

function sortRows(header) {
  const body = header.closest("table").tBodies[0];
  const orderOf = (row) => Number(row.cells[header.cellIndex].dataset.order);
  const rows = [...body.rows];
  const isDescending = rows.every((row, place) => place === 0 || orderOf(rows[place - 1]) >= orderOf(row));
  rows.sort((a, b) => (isDescending ? 1 : -1) * (orderOf(a) - orderOf(b)));
  for (const row of rows) body.append(row);
}

for (const article of document.querySelectorAll("article")) {
  article.addEventListener("click", ({ target }) => {
    if (target.matches("nav button")) showTab(article, target);
    else if (target.matches(".sort")) sortRows(target.closest("th"));
    else if (target.closest("[data-lines]")) markSameLines(article, target.closest("[data-lines]"));
  });
  article.querySelector("input").addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase();
    for (const row of article.querySelector("tbody").rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });
}
