// A small graph: blocks in a column, with control edges on the left and data edges on the right.

const ROW = 18;
const CHARACTER = 7.3;
const WIDEST = 80;

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} attributes */
function draw(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return parent.appendChild(element);
}

/** Gives each span the innermost track on which it overlaps no other. @param {number[][]} spans */
function tracksOf(spans) {
  /** @type {number[][][]} */
  const tracks = [];
  const placed = spans.sort((a, b) => Math.abs(a[0] - a[1]) - Math.abs(b[0] - b[1])).map(([from, to]) => {
    const [top, bottom] = [Math.min(from, to), Math.max(from, to)];
    let track = tracks.findIndex((taken) => taken.every(([a, b]) => b < top || a > bottom));
    if (track < 0) track = tracks.push([]) - 1;
    tracks[track].push([top, bottom]);
    return { from, to, track };
  });
  return { placed, count: tracks.length };
}

/** @param {GraphBody} body @param {NonNullable<GraphBody["drawing"]>} drawing @param {Map<number | null, Line[]>} blocks @returns {Shown} */
function drawGraph(body, { floating, edges }, blocks) {
  /** @type {Map<number | null, number[]>} */
  const bounds = new Map();
  /** @type {Map<number, number>} */
  const middles = new Map();
  let y = 4;
  for (const [id, members] of blocks) {
    members.forEach(({ node }, index) => middles.set(node, y + (index + 1.5) * ROW));
    bounds.set(id, [y, (y += (members.length + 1) * ROW + 4)]);
    y += 12;
  }
  const jumps = body.blocks.length
    ? body.blocks.flatMap(([id, next]) => next.map((to) => [(bounds.get(id)?.[1] ?? 0) - 9, (bounds.get(to)?.[0] ?? 0) + 9]))
    : edges.filter((edge) => edge[2]).map(([from, to]) => [(middles.get(from) ?? 0) + 3, (middles.get(to) ?? 0) - 3]);
  const { placed, count } = tracksOf(jumps);
  const left = 14 + 7 * count;
  const width = Math.max(160, Math.min(WIDEST, Math.max(...[...blocks.values()].flat().map((line) => marked(line).length))) * CHARACTER + 16);
  const holder = make("div", "scroll");
  const svg = draw(holder, "svg", { width: left + width + 130, height: y, role: "img", "aria-label": "The graph" });
  for (const { from, to, track } of placed) {
    draw(svg, "path", { class: "control", d: `M${left} ${from}H${left - 12 - 7 * track}V${to}H${left}` });
    draw(svg, "polygon", { class: "arrow", points: `${left},${to} ${left - 7},${to - 4} ${left - 7},${to + 4}` });
  }
  const arcs = edges.filter((edge) => !edge[2]).map(([from, to]) => {
    const [x, a, b] = [left + width, middles.get(from) ?? 0, middles.get(to) ?? 0];
    const reach = x + Math.min(165, 10 + 5 * Math.sqrt(Math.abs(a - b)));
    return { from, to, path: draw(svg, "path", { class: "data", d: `M${x} ${a}C${reach} ${a} ${reach} ${b} ${x} ${b}` }) };
  });
  /** @type {(Entry & {element: Element})[]} */
  const entries = [];
  for (const [id, members] of blocks) {
    const [top, bottom] = bounds.get(id) ?? [0, 0];
    draw(svg, "rect", { class: "block", x: left, y: top, width, height: bottom - top, rx: 4 });
    entries.push({ text: blockName(id), style: "title", element: draw(svg, "text", { class: "title", x: left + 8, y: top + 14 }, blockName(id)) });
    members.forEach((line, index) => {
      const [group, at, text] = [draw(svg, "g", { class: line.change }), top + (index + 1) * ROW, marked(line)];
      draw(group, "title", {}, line.label);
      draw(group, "rect", { class: "row", x: left + 1, y: at, width: width - 2, height: ROW });
      draw(group, "text", { class: floating[line.node] ? "floating" : "", x: left + 6, y: at + 13 }, text.length > WIDEST ? `${text.slice(0, WIDEST - 1)}…` : text);
      group.addEventListener("mouseenter", () => arcs.forEach((arc) => arc.path.classList.toggle("lit", arc.from === line.node || arc.to === line.node)));
      entries.push({ text, style: line.change, element: group });
    });
  }
  /** @param {number} found */
  const reveal = (found) => {
    entries.forEach(({ element }, index) => element.classList.toggle("found", index === found));
    entries[found]?.element.scrollIntoView({ block: "center" });
  };
  return { element: holder, entries, reveal };
}
