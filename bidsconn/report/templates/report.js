// Sort a table by a click on its header: numbers by value, and n/a last.
document.addEventListener("click", (event) => {
  const header = event.target.closest(".sortable th");
  if (!header) return;
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.children) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = header.closest("table").tBodies[0];
  const text = (row) => row.cells[header.cellIndex].textContent;
  const order = (a, b) =>
    Number(a.replaceAll(",", "")) - Number(b.replaceAll(",", "")) ||
    a.localeCompare(b, "en", { numeric: true });
  const rows = [...body.rows].sort(
    (a, b) => (text(a) === "n/a") - (text(b) === "n/a") || sign * order(text(a), text(b)),
  );
  body.append(...rows);
});

// The figure beside the first answer is embedded once, and shown again with its analysis.
for (const copy of document.querySelectorAll("img:not([src])")) {
  copy.src = document.querySelector(`img[src][data-file="${CSS.escape(copy.dataset.file)}"]`).src;
}
