// The run table. The server filters and sorts it; a report has only the rows that it holds.

function sortValue(cell) {
  const text = (cell.dataset.value ?? cell.textContent).trim();
  return ["", "–", "nan", "inf", "-inf"].includes(text) ? null : text;
}

function arrangeRows(table) {
  const { parameters } = here();
  const wanted = (parameters.get("where") ?? "").toLowerCase();
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  const [, minus, field] = (parameters.get("sort") ?? "").match(/^(-?)(.*)$/s);
  const headings = [...table.tHead.rows[0].cells];
  const column = headings.findIndex((cell) => cell.firstElementChild.dataset.field === field);
  if (column < 0) return;
  headings[column].ariaSort = minus ? "descending" : "ascending";
  rows.sort((...pair) => {
    const [a, b] = pair.map((row) => sortValue(row.cells[column]));
    if (a === null || b === null) return (a === null) - (b === null);
    return (minus ? -1 : 1) * (isNaN(a - b) ? a.localeCompare(b) : a - b);
  });
  table.tBodies[0].append(...rows);
}

function mountRuns(form) {
  const table = document.getElementById("runs");
  const go = (changes) => (location.hash = changed({ ...changes, offset: null }));
  const set = ({ name, value }) => go({ [name]: value || null });
  form.onsubmit = (event) => {
    event.preventDefault();
    set(form.elements.where);
  };
  form.onchange = ({ target }) => target.matches("select") && set(target);
  form.elements.where.oninput = ({ target }) => {
    if (source.isLive) return target.value || set(target);
    remember({ where: target.value || null });
    arrangeRows(table);
  };
  form.elements.draw.disabled = !table;
  if (!table) return;
  form.elements.draw.onclick = () => {
    const shown = [...table.querySelectorAll("tr:not([hidden]) input")];
    const picked = shown.filter((box) => box.checked);
    const runs = (picked.length ? picked : shown.slice(0, 20)).map((box) => ["run", box.value]);
    const metric = form.elements.metric ? [["metric", form.elements.metric.value]] : [];
    location.hash = linkTo("curves", new URLSearchParams([...runs, ...metric]));
  };
  table.tHead.onclick = ({ target }) => {
    const { field, first } = target.closest("button")?.dataset ?? {};
    const isSorted = here().parameters.get("sort") === first + field;
    if (field) go({ sort: (isSorted === Boolean(first) ? "" : "-") + field });
  };
  if (!source.isLive) {
    form.elements.where.value = here().parameters.get("where") ?? "";
    arrangeRows(table);
  }
}
