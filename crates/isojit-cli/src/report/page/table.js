// The table of compilations. It sorts and filters all of them, and shows a page at a time.

const PAGE = 200;

/** @type {{title: string, key: (row: Row) => number | string | null, show?: (value: number) => string}[]} */
const COLUMNS = [
  { title: "Id", key: (row) => row.compilation.id, show: String },
  { title: "Name", key: (row) => row.compilation.name },
  { title: "Tier", key: (row) => row.compilation.tier, show: String },
  { title: "Outcome", key: (row) => row.outcome + (row.cached ? " (cached)" : "") },
  { title: "Time", key: (row) => row.time, show: showTime },
  { title: "Nodes", key: (row) => row.nodes, show: showCount },
  { title: "Bytes", key: (row) => row.size, show: showCount },
];

/** Returns a function that marks a row. @param {(row: Row) => void} choose */
function showTable(choose) {
  const [filter, failed] = ["#filter", "#failed"].map((selector) => /** @type {HTMLInputElement} */ (find(selector)));
  const sorted = [...rows];
  let [column, direction, shown] = [COLUMNS[4], -1, PAGE];
  /** @type {Row | undefined} */
  let chosen;
  /** @type {Map<Row, HTMLElement>} */
  let lines = new Map();
  const mark = () => lines.forEach((line, row) => line.classList.toggle("chosen", row === chosen));
  /** @param {Row} row */
  const lineOf = (row) => {
    const line = make("tr", "", ...COLUMNS.map(({ title, key, show }) => {
      const value = key(row);
      const style = show ? "number" : title === "Outcome" ? severity(row.outcome) : "";
      return make("td", style, value === null ? "" : show ? show(Number(value)) : String(value));
    }));
    line.tabIndex = 0;
    line.onclick = () => choose(row);
    line.onkeydown = (event) => void (event.key === "Enter" && choose(row));
    return line;
  };
  const list = () => {
    const words = filter.value.toLowerCase().split(" ").filter(Boolean);
    const matching = sorted.filter((row) => (row.failed || !failed.checked) && words.every((word) => row.words.includes(word)));
    lines = new Map(matching.slice(0, shown).map((row) => [row, lineOf(row)]));
    find("#table tbody").replaceChildren(...lines.values());
    find("#count").textContent = `${showCount(matching.length)} of ${showCount(rows.length)}`;
    find("#more").hidden = matching.length <= shown;
    mark();
  };
  const sort = () => {
    sorted.sort((a, b) => {
      const [first, second] = [column.key(a) ?? -1, column.key(b) ?? -1];
      return first < second ? -direction : first > second ? direction : 0;
    });
    find("#table thead").replaceChildren(make("tr", "", ...COLUMNS.map((each) => {
      const button = make("button", "", each.title + (each !== column ? "" : direction > 0 ? " ▲" : " ▼"));
      button.onclick = () => {
        [column, direction] = [each, each === column ? -direction : each.show && each !== COLUMNS[0] ? -1 : 1];
        sort();
      };
      return make("th", each.show ? "number" : "", button);
    })));
    list();
  };
  filter.oninput = failed.onchange = () => {
    shown = PAGE;
    list();
  };
  find("#more").onclick = () => {
    shown += 5 * PAGE;
    list();
  };
  sort();
  return (/** @type {Row} */ row) => {
    chosen = row;
    mark();
  };
}
