// The table of compilations. It sorts and filters all of them, and shows a page at a time.

const PAGE = 200;

/** @typedef {{title: string, key: (row: Row) => number | string | null, show?: (value: number) => string}} Column */

/** @type {Column[]} */
const COLUMNS = [
  { title: "Id", key: (row) => row.compilation.id, show: String },
  { title: "Name", key: (row) => row.compilation.name },
  ...(report.clients.length > 1 ? [/** @type {Column} */ ({ title: "Host", key: (row) => row.host })] : []),
  { title: "Tier", key: (row) => row.compilation.tier, show: String },
  { title: "Outcome", key: (row) => row.outcome + (row.via && ` (${row.cached ? "cached" : row.via})`) },
  { title: "Time", key: (row) => row.time, show: showTime },
  { title: "Nodes", key: (row) => row.nodes, show: showCount },
  { title: "Bytes", key: (row) => row.size, show: showCount },
];

/** @param {Row} row */
function lineOf(row) {
  const line = make("tr", "", ...COLUMNS.map(({ title, key, show }) => {
    const value = key(row);
    const style = show ? "number" : title === "Outcome" ? severity(row.outcome) : title.toLowerCase();
    return make("td", style, value === null ? "" : show ? show(Number(value)) : String(value));
  }));
  line.onclick = () => choose(row);
  return line;
}

function sortedRows() {
  const { key, show } = COLUMNS.find(({ title }) => view.sort.endsWith(title)) ?? COLUMNS[0];
  const direction = view.sort.startsWith("-") ? -1 : 1;
  return [...rows].sort((a, b) => direction * (show ? Number(key(a) ?? -1) - Number(key(b) ?? -1) : naturally(String(key(a)), String(key(b)))));
}

function showHeadings() {
  const cells = COLUMNS.map(({ title, show }) => {
    const button = make("button", "", title);
    // Amounts start with the largest.
    const [first, second] = show && title !== "Id" ? [`-${title}`, title] : [title, `-${title}`];
    button.onclick = () => go({ sort: view.sort === first ? second : first });
    return make("th", show ? "number" : "", button);
  });
  find("#table thead").append(make("tr", "", ...cells));
  watchers.push(() => COLUMNS.forEach(({ title }, index) => (cells[index].ariaSort = view.sort === title ? "ascending" : view.sort === `-${title}` ? "descending" : null)));
}

function showTable() {
  const [filter, failed] = ["#filter", "#failed"].map((selector) => /** @type {HTMLInputElement} */ (find(selector)));
  const [body, earlier, later] = ["#table tbody", "#earlier", "#later"].map(find);
  let [sorted, listed, first] = [rows, rows, 0];
  /** @type {Map<Row | undefined, HTMLElement>} */
  let lines = new Map();
  /** Only one line is a stop of the Tab key. */
  const mark = () => {
    const chosen = lines.get(chosenRow());
    const stop = chosen ?? lines.get(listed[first]);
    for (const line of lines.values()) [line.className, line.tabIndex] = [line === chosen ? "chosen" : "", line === stop ? 0 : -1];
  };
  /** @param {number} place */
  const turnTo = (place) => {
    first = place - (place % PAGE);
    lines = new Map(listed.slice(first, first + PAGE).map((row) => [row, lineOf(row)]));
    body.replaceChildren(...lines.values());
    find("#list .scroll").scrollTop = 0;
    find("#pages").hidden = listed.length <= PAGE;
    find("#pages span").textContent = `${showCount(first + 1)}–${showCount(first + lines.size)}`;
    enable(earlier, first > 0);
    enable(later, first + PAGE < listed.length);
    mark();
  };
  earlier.onclick = () => first > 0 && turnTo(first - PAGE);
  later.onclick = () => first + PAGE < listed.length && turnTo(first + PAGE);
  body.onkeydown = (event) => {
    const at = first + [...lines.values()].indexOf(/** @type {HTMLElement} */ (event.target));
    const wanted = { Enter: at, ArrowUp: at - 1, ArrowDown: at + 1, PageUp: at - 20, PageDown: at + 20, Home: 0, End: Infinity }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    // A key that is held down makes one entry of the history.
    choose(listed[Math.max(0, Math.min(wanted, listed.length - 1))], event.repeat ? adjust : go);
  };
  filter.oninput = () => adjust({ filter: filter.value });
  failed.onchange = () => go({ failed: failed.checked ? "1" : "" });
  watchers.push((changed) => {
    const hadFocus = body.contains(document.activeElement);
    [filter.value, failed.checked] = [view.filter, view.failed !== ""];
    if (changed("sort")) sorted = sortedRows();
    if (changed("sort", "filter", "failed")) {
      listed = sorted.filter((row) => matching.has(row));
      find("#count").textContent = `${showCount(listed.length)} of ${showCount(rows.length)}`;
      find("#nothing").hidden = listed.length > 0 || !rows.length;
      turnTo(0);
    }
    mark();
    if (hadFocus) lines.get(chosenRow())?.focus({ preventScroll: true });
  });
  revealers.push(() => {
    const [row, hadFocus] = [chosenRow(), body.contains(document.activeElement)];
    if (!row || !matching.has(row)) return;
    if (!lines.has(row)) turnTo(listed.indexOf(row));
    lines.get(row)?.scrollIntoView({ block: "nearest" });
    if (hadFocus) lines.get(row)?.focus({ preventScroll: true });
  });
  showHeadings();
}
