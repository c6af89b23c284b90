// Only textContent is ever set, so a name can never become markup.
const make = (name, properties, ...children) => {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
};

function sortKey(cell) {
  const [, digits, suffix] = cell.textContent.replaceAll(",", "").match(/^<?([-+\d.e]*)([MBT]?)/);
  return parseFloat(digits) * ({ M: 1e6, B: 1e9, T: 1e12 }[suffix] ?? 1);
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0], isText = header.classList.contains("text");
  const sign = { ascending: -1, descending: 1 }[header.ariaSort] ?? (isText ? 1 : -1);
  const collator = new Intl.Collator(undefined, { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[header.cellIndex];
    return [isText ? cell.textContent : sortKey(cell), row];
  });
  keyed.sort(([a], [b]) =>
    isText ? sign * collator.compare(a, b) : isNaN(a) - isNaN(b) || sign * (a - b));
  body.append(...keyed.map(([, row]) => row));
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
}

// Names are searched, never scores. Rows that were left out of a long table are searched too.
function addFilter(table) {
  const input = make("input", { type: "search", ariaLabel: "Filter rows by name" });
  const message = make("p", { className: "found", role: "status" });
  const isText = [...table.tHead.rows[0].cells].map((cell) => cell.classList.contains("text"));
  const rest = JSON.parse(table.dataset.rest ?? "[]").map((row) => row.split("\t"));
  let added = [];
  input.oninput = () => {
    added.forEach((row) => row.remove());
    const body = table.tBodies[0], words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (texts) => {
      const names = texts.filter((_, i) => isText[i]).join(" ").toLowerCase();
      return words.every((word) => names.includes(word));
    };
    input.placeholder = `Filter ${body.rows.length + rest.length} rows by name`;
    for (const row of body.rows) row.hidden = !matches([...row.cells].map((x) => x.textContent));
    const more = words.length ? rest.filter(matches) : [], like = body.rows[0]?.cells;
    added = more.slice(0, 200).map((texts) =>
      make("tr", {}, ...texts.map((text, i) => make("td", { className: like[i].className }, text))));
    body.append(...added);
    const isEmpty = words.length && !body.querySelector("tr:not([hidden])");
    message.textContent = isEmpty ? `No row has \u201c${input.value.trim()}\u201d in its names.`
      : more.length > added.length ? `${more.length - added.length} more rows match. Add a word.` : "";
  };
  input.oninput();
  table.parentNode.before(input, message);
}

function addPickers(box) {
  const { models, items, values, codes, rows } = JSON.parse(box.dataset.scores);
  const pickers = [0, 1].map((chosen) => make("select", { ariaLabel: "Model" },
    ...models.map((name, index) => new Option(name, index, false, index === chosen))));
  const show = () => {
    const [a, b] = pickers.map((picker) => codes[picker.value].map((code) => values[code]));
    const gap = (i) => (a[i] === null || b[i] === null ? 0 : Math.abs(a[i] - b[i]));
    const differing = [...items.keys()].filter(gap).sort((i, j) => gap(j) - gap(i));
    const table = box.querySelector("table");
    pickers.forEach((picker, i) => (table.rows[0].cells[i + 1].textContent = models[picker.value]));
    for (const header of table.rows[0].cells) header.ariaSort = null;
    table.tBodies[0].replaceChildren(...differing.slice(0, rows).map((i) => make("tr", {},
      make("td", { className: "text key" }, items[i]), make("td", {}, a[i]), make("td", {}, b[i]))));
    box.querySelector(".note").textContent = `They differ on ${differing.length} items` +
      (differing.length > rows ? `, and these are the ${rows} largest gaps.` : ".");
    box.querySelector("input")?.oninput();
  };
  for (const picker of pickers) picker.onchange = show;
  box.prepend(make("p", {}, pickers[0], " against ", pickers[1]));
}

for (const table of document.querySelectorAll("table")) {
  if (table.rows.length > 11) addFilter(table);
  for (const header of table.tHead.rows[0].cells) {
    header.tabIndex = 0;
    header.onclick = () => sortBy(header);
    header.onkeydown = (event) => event.key === "Enter" && sortBy(header);
  }
}
document.querySelectorAll("[data-scores]").forEach(addPickers);
onbeforeprint = () => document.querySelectorAll("details").forEach((fold) => (fold.open = true));
