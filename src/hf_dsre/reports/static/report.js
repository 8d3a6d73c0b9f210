// A click on a heading sorts its table, and another reverses it. Empty cells stay last.

function sortBy(heading) {
  const column = heading.cellIndex;
  const isText = column === 0;
  const wasAscending = heading.ariaSort ? heading.ariaSort === "ascending" : !isText;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", wasAscending ? "descending" : "ascending");

  const text = (row) => row.cells[column].textContent;
  const number = (row) => Number(text(row).replaceAll(",", ""));
  const ascending = (first, second) => (isText ? text(first).localeCompare(text(second)) : number(first) - number(second));
  const order = (first, second) => (wasAscending ? ascending(second, first) : ascending(first, second));

  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows];
  body.append(...rows.filter(text).sort(order), ...rows.filter((row) => !text(row)));
}

for (const button of document.querySelectorAll(".relations th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
