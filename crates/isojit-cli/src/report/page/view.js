// What is being looked at. It is kept in the URL, so that links, reload and Back work.

const PLAIN_VIEW = { compilation: "", pane: "", graph: "", find: "", filter: "", failed: "", sort: "-Time", time: "" };
/** Browsers refuse a history that changes with every step of a wheel. */
const SAVE_DELAY_MS = 100;

/** @typedef {typeof PLAIN_VIEW} View */

const view = { ...PLAIN_VIEW };
/** Each is told which keys have changed. @type {((changed: (...keys: (keyof View)[]) => boolean) => void)[]} */
const watchers = [];
/** Each scrolls to the chosen row. @type {(() => void)[]} */
const revealers = [];
/** @type {number | undefined} */
let pendingSave;

const rowsByKey = new Map(rows.map((row) => [row.key, row]));
const slowest = rows.reduce((best, row) => ((row.time ?? 0) > (best.time ?? 0) ? row : best), rows[0]);
/** The page opens on a failure if there is one, and otherwise on the slowest. @type {Row | undefined} */
const firstRow = rows.find((row) => row.failed && severity(row.outcome) === "bad") ?? slowest;
/** There is none if a link was made for another report. */
const chosenRow = () => (view.compilation ? rowsByKey.get(view.compilation) : firstRow);

/** The rows that pass the filter. */
let matching = new Set(rows);

/** @param {Partial<View>} changes @param {boolean} isFirst */
function applyView(changes, isFirst = false) {
  const before = { ...view };
  Object.assign(view, changes);
  /** @param {(keyof View)[]} keys */
  const changed = (...keys) => isFirst || keys.some((key) => view[key] !== before[key]);
  if (changed("filter", "failed")) {
    const words = view.filter.toLowerCase().split(" ").filter(Boolean);
    /** @param {Row} row */
    const hasWords = (row) => words.every((word) => row.words.includes(word) || word === String(row.compilation.id));
    matching = new Set(rows.filter((row) => (row.failed || !view.failed) && hasWords(row)));
  }
  for (const watcher of watchers) watcher(changed);
}

const viewAsHash = () => `#${new URLSearchParams(Object.entries(view).filter(([key, value]) => value !== PLAIN_VIEW[/** @type {keyof View} */ (key)]))}`;

function saveView() {
  if (pendingSave !== undefined) history.replaceState(null, "", viewAsHash());
  pendingSave = void clearTimeout(pendingSave);
}

/** Makes a change that Back undoes. @param {Partial<View>} changes */
function go(changes) {
  const before = viewAsHash();
  saveView();
  applyView(changes);
  if (viewAsHash() !== before) history.pushState(null, "", viewAsHash());
}

/** Makes a small change, such as typing or zooming. @param {Partial<View>} changes */
function adjust(changes) {
  applyView(changes);
  pendingSave ??= setTimeout(saveView, SAVE_DELAY_MS);
}

/** Shows a row everywhere, even if it was chosen already. If the filter hides it, that goes. @param {Row} row */
function choose(row, change = go) {
  change({
    compilation: row.key,
    pane: "",
    ...(row === chosenRow() ? {} : { graph: "", find: "" }),
    ...(matching.has(row) ? {} : { filter: "", failed: "" }),
    ...panningTo(row),
  });
  reveal();
}

const reveal = () => revealers.forEach((revealer) => revealer());

/** @param {boolean} isFirst */
function readView(isFirst) {
  const [given, before] = [new URLSearchParams(location.hash.slice(1)), view.compilation];
  pendingSave = void clearTimeout(pendingSave);
  applyView(Object.fromEntries(Object.entries(PLAIN_VIEW).map(([key, plain]) => [key, given.get(key) ?? plain])), isFirst);
  if (isFirst || view.compilation !== before) reveal();
}
