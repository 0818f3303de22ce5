// Sorting, searching and keyboard navigation for the tables that Python rendered.

import { createElement, formatNumber } from "./dom.js";

const ACTION_SELECTOR = "button[data-action]";

function getSortKey(cell) {
  const text = cell.textContent.trim();
  return cell.matches(".n, .l") ? text : parseFloat(text.replace(/[,[]/g, ""));
}

function sortBy(table, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const rows = [...table.tBodies[0].rows].map((row) => [
    getSortKey(row.cells[heading.cellIndex]),
    row,
  ]);
  rows.sort(([a], [b]) => {
    if (typeof a === "string") return sign * collator.compare(a, b);
    return Number.isNaN(a) - Number.isNaN(b) || sign * (a - b);
  });
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

function makeSortable(table) {
  for (const heading of table.tHead.rows[0].cells) {
    if (table.tBodies[0].rows[0].cells[heading.cellIndex].matches(".w")) continue;
    const onclick = () => sortBy(table, heading);
    heading.append(createElement("button", { type: "button", onclick }, ...heading.childNodes));
  }
}

function makeSearchable(container, table) {
  const normalizeText = (text) => text.normalize("NFKC").toLowerCase();
  const status = createElement("span", { className: "pk-dim", role: "status" });
  const input = createElement("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search classes",
  });
  input.oninput = () => {
    const rows = [...table.tBodies[0].rows];
    const query = normalizeText(input.value.trim());
    for (const row of rows) row.hidden = !normalizeText(row.cells[0].textContent).includes(query);
    const visibleCount = rows.filter((row) => !row.hidden).length;
    status.textContent = query
      ? `${formatNumber(visibleCount)} of ${formatNumber(rows.length)}`
      : "";
    setTabStop(table, table.querySelector(`tr:not([hidden]) ${ACTION_SELECTOR}`));
  };
  container.previousElementSibling.append(
    createElement("span", { className: "pk-search" }, status, input),
  );
}

function setTabStop(table, tabStop) {
  for (const other of table.querySelectorAll(`${ACTION_SELECTOR}[tabindex="0"]`)) {
    other.tabIndex = -1;
  }
  if (tabStop) tabStop.tabIndex = 0;
}

function findNeighbor(table, current, key) {
  const cell = current.closest("td");
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const rowButtons = [...cell.parentNode.querySelectorAll(ACTION_SELECTOR)];
    return rowButtons[rowButtons.indexOf(current) + (key === "ArrowLeft" ? -1 : 1)];
  }
  const rows = [...table.tBodies[0].rows].filter(
    (row) => !row.hidden && row.querySelector(ACTION_SELECTOR),
  );
  const rowIndex = rows.indexOf(cell.parentNode);
  const row =
    rows[{ ArrowUp: rowIndex - 1, ArrowDown: rowIndex + 1, Home: 0, End: rows.length - 1 }[key]];
  return (
    row &&
    (row.cells[cell.cellIndex].querySelector(ACTION_SELECTOR) ?? row.querySelector(ACTION_SELECTOR))
  );
}

/** Make `table` a single tab stop, within which the arrow keys move the focus. */
function makeNavigable(table, isActionEnabled) {
  for (const action of table.querySelectorAll(ACTION_SELECTOR)) {
    if (isActionEnabled(JSON.parse(action.dataset.action))) {
      Object.assign(action, { disabled: false, tabIndex: -1 });
    } else action.replaceWith(...action.childNodes);
  }
  setTabStop(table, table.querySelector(ACTION_SELECTOR));
  table.addEventListener("focusin", ({ target }) => {
    if (target.matches(ACTION_SELECTOR)) setTabStop(table, target);
  });
  table.addEventListener("keydown", (event) => {
    const next =
      event.target.matches(ACTION_SELECTOR) && findNeighbor(table, event.target, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

export function activateTables(root, isActionEnabled) {
  for (const table of root.querySelectorAll("table")) makeNavigable(table, isActionEnabled);
  for (const container of root.querySelectorAll(".pk-classes")) {
    makeSortable(container.firstElementChild);
    makeSearchable(container, container.firstElementChild);
  }
}
