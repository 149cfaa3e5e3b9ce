// A large graph, as a list of its blocks. Only the lines in sight are in the document.

const LINES_IN_SIGHT = 28;

/** @param {GraphBody} body @param {Map<number | null, Line[]>} blocks @returns {Shown} */
function listGraph(body, blocks) {
  const [successors, predecessors] = [new Map(body.blocks), grouped(body.blocks.flatMap(([from, next]) => next.map((to) => [from, to])), (jump) => jump[1])];
  /** @param {string} arrow @param {number[]} ids */
  const neighbours = (arrow, ids = []) => (ids.length ? `  ${arrow} ${[...new Set(ids)].map(blockName).join(", ")}` : "");
  /** @param {number | null} id */
  const title = (id) => (id === null ? blockName(id) : `${blockName(id)}:${neighbours("→", successors.get(id))}${neighbours("←", predecessors.get(id)?.map((jump) => jump[0]))}`);
  const entries = [...blocks].flatMap(([id, lines]) => [{ text: title(id), style: "title" }, ...lines.map((line) => ({ text: marked(line), style: line.change }))]);
  const inner = make("div", "");
  const element = make("div", "listing scroll", inner);
  [element.tabIndex, element.style.height, inner.style.height] = [0, `${LINES_IN_SIGHT * ROW}px`, `${entries.length * ROW}px`];
  let found = -1;
  const fill = () => {
    const first = Math.max(0, Math.floor(element.scrollTop / ROW) - LINES_IN_SIGHT);
    inner.style.paddingTop = `${first * ROW}px`;
    inner.replaceChildren(...entries.slice(first, first + 3 * LINES_IN_SIGHT).map(({ text, style }, index) => make("div", first + index === found ? `${style} found` : style, text)));
  };
  element.onscroll = fill;
  fill();
  /** @param {number} entry */
  const reveal = (entry) => {
    found = entry;
    if (entry >= 0) {
      element.scrollIntoView({ block: "nearest" });
      element.scrollTop = (entry - LINES_IN_SIGHT / 4) * ROW;
    }
    fill();
  };
  return { element, entries, reveal };
}
