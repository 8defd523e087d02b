// Sorts and filters the index of calls.

const naturally = new Intl.Collator(undefined, { numeric: true }).compare;

// Figures sort with the worst first, and names from A. A second press turns that round.
function sortBy(heading) {
  const table = heading.closest("table");
  const body = table.tBodies[0];
  const dataOf = (row) => row.cells[heading.cellIndex].dataset;
  const isText = "text" in dataOf(body.rows[0]);
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
  const valueOf = (row) => dataOf(row)[isText ? "text" : "number"];
  const compare = isText ? naturally : (first, second) => first - second;

  const known = [...body.rows].filter((row) => valueOf(row) !== undefined);
  known.sort((first, second) => compare(valueOf(first), valueOf(second)) * (ascending ? 1 : -1));
  body.prepend(...known);
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";
  table.parentElement.scrollTop = 0;
}

function filterCalls(rows, text) {
  const wanted = text.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const about = row.cells[0].textContent.toLowerCase();
    row.hidden = !wanted.every((word) => about.includes(word));
  }
}

const index = document.getElementById("index");
for (const button of index.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.closest("th")));
}
index.querySelector("[type=search]").addEventListener("input", ({ target }) => {
  filterCalls(index.querySelectorAll("tbody tr"), target.value);
});
