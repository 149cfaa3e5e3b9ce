// One graph: blocks in a column, with control edges on the left and data edges on the right.

const ROW = 18;
const CHARACTER = 7.3;
const MOST_LISTED = 5000;

/** @typedef {{node: GraphNode, change: "" | "added" | "removed"}} Line */

/**
 * Compares by label, since ids need not last from phase to phase. A label's comment does not count.
 * @param {Graph} graph @param {Graph | undefined} before @returns {Line[]}
 */
function compare(graph, before) {
  /** @param {GraphNode[]} nodes @param {GraphNode[]} others */
  const unmatched = (nodes, others) => {
    /** @param {GraphNode} node */
    const key = (node) => node[1].split("  ;")[0];
    /** @type {Map<string, number>} */
    const left = new Map();
    for (const other of others) left.set(key(other), (left.get(key(other)) ?? 0) + 1);
    return new Set(nodes.filter((node) => (left.set(key(node), (left.get(key(node)) ?? 0) - 1).get(key(node)) ?? 0) < 0));
  };
  const earlier = before && before.nodes.length === before.size ? before.nodes : graph.nodes;
  const added = unmatched(graph.nodes, earlier);
  return [
    ...graph.nodes.map((node) => /** @type {Line} */ ({ node, change: added.has(node) ? "added" : "" })),
    ...[...unmatched(earlier, graph.nodes)].map((node) => /** @type {Line} */ ({ node, change: "removed" })),
  ];
}

/** @param {Line} line */
const marked = ({ node, change }) => `${{ "": " ", added: "+", removed: "−" }[change]} ${node[1]}`;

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

/** @param {Graph} graph @param {Line[]} lines */
function drawGraph(graph, lines) {
  /** @type {Map<number | null, Line[]>} */
  const blocks = new Map(graph.blocks.map(([id]) => [id, []]));
  for (const line of lines) blocks.set(line.node[3], [...(blocks.get(line.node[3]) ?? []), line]);
  /** @type {Map<number | null, number[]>} */
  const bounds = new Map();
  /** @type {Map<number, number>} */
  const middles = new Map();
  let y = 4;
  for (const [id, members] of blocks) {
    members.forEach(({ node, change }, index) => change !== "removed" && middles.set(node[0], y + (index + 1.5) * ROW));
    bounds.set(id, [y, (y += (members.length + 1) * ROW + 4)]);
    y += 12;
  }
  const jumps = graph.blocks.length
    ? graph.blocks.flatMap(([id, next]) => next.map((to) => [(bounds.get(id)?.[1] ?? 0) - 9, (bounds.get(to)?.[0] ?? 0) + 9]))
    : graph.edges.filter((edge) => edge[2]).map(([from, to]) => [(middles.get(from) ?? 0) + 3, (middles.get(to) ?? 0) - 3]);
  const { placed, count } = tracksOf(jumps);
  const left = 14 + 7 * count;
  const width = Math.max(160, Math.min(64, Math.max(...lines.map((line) => marked(line).length))) * CHARACTER + 16);
  const holder = make("div", "scroll");
  const svg = draw(holder, "svg", { width: left + width + 130, height: y, role: "img", "aria-label": graph.title });
  for (const { from, to, track } of placed) {
    draw(svg, "path", { class: "control", d: `M${left} ${from}H${left - 12 - 7 * track}V${to}H${left}` });
    draw(svg, "polygon", { class: "arrow", points: `${left},${to} ${left - 7},${to - 4} ${left - 7},${to + 4}` });
  }
  const arcs = graph.edges.filter((edge) => !edge[2]).map(([from, to]) => {
    const [x, a, b] = [left + width, middles.get(from) ?? 0, middles.get(to) ?? 0];
    const reach = x + Math.min(165, 10 + 5 * Math.sqrt(Math.abs(a - b)));
    return { from, to, path: draw(svg, "path", { class: "data", d: `M${x} ${a}C${reach} ${a} ${reach} ${b} ${x} ${b}` }) };
  });
  for (const [id, members] of blocks) {
    const [top, bottom] = bounds.get(id) ?? [0, 0];
    draw(svg, "rect", { class: "block", x: left, y: top, width, height: bottom - top, rx: 4 });
    draw(svg, "text", { class: "title", x: left + 8, y: top + 14 }, id === null ? "nodes" : `block${id}`);
    members.forEach((line, index) => {
      const [group, at, text] = [draw(svg, "g", { class: line.change }), top + (index + 1) * ROW, marked(line)];
      draw(group, "title", {}, line.node[1]);
      draw(group, "rect", { class: "row", x: left + 1, y: at, width: width - 2, height: ROW });
      draw(group, "text", { class: line.node[2] ? "" : "floating", x: left + 6, y: at + 13 }, text.length > 64 ? `${text.slice(0, 63)}…` : text);
      const own = line.change === "removed" ? NaN : line.node[0];
      group.addEventListener("mouseenter", () => arcs.forEach((arc) => arc.path.classList.toggle("lit", arc.from === own || arc.to === own)));
    });
  }
  return holder;
}

/** @param {Graph} graph @param {Line[]} lines */
function showGraph(graph, lines) {
  if (graph.nodes.length < graph.size) return make("p", "soft", `Its ${showCount(graph.size)} nodes are left out, to keep this report small.`);
  if (graph.drawn && lines.length <= MOST_LISTED) return drawGraph(graph, lines);
  const cut = lines.length > MOST_LISTED ? ` These are its first ${showCount(MOST_LISTED)} lines.` : "";
  return make("div", "", make("p", "soft", `This graph is too large to draw.${cut}`), make("pre", "", lines.slice(0, MOST_LISTED).map(marked).join("\n")));
}

/** Steps through a compilation's graphs. @param {Graph[]} graphs */
function showPhases(graphs) {
  const [back, next, select] = [make("button", "back", "←"), make("button", "next", "→"), make("select", "")];
  const [changes, view] = [make("span", "faint"), make("div", "graph")];
  [back.ariaLabel, next.ariaLabel, select.ariaLabel] = ["Previous phase", "Next phase", "Phase"];
  const scoped = graphs.some((graph) => graph.scope !== graphs[0].scope);
  for (const graph of graphs) select.append(make("option", "", scoped ? `${graph.scope}: ${graph.title}` : graph.title));
  /** @param {number} index */
  const go = (index) => {
    const graph = graphs[index];
    const lines = compare(graph, graphs.slice(0, index).filter((earlier) => earlier.scope === graph.scope).at(-1));
    const [added, removed] = ["added", "removed"].map((change) => lines.filter((line) => line.change === change).length);
    [select.selectedIndex, back.disabled, next.disabled] = [index, index === 0, index === graphs.length - 1];
    changes.replaceChildren(`${showCount(graph.size)} nodes `);
    if (graph.nodes.length === graph.size) changes.append(make("span", "plus", `+${added} `), make("span", "bad", `−${removed}`));
    view.replaceChildren(showGraph(graph, lines));
  };
  back.onclick = () => go(select.selectedIndex - 1);
  next.onclick = () => go(select.selectedIndex + 1);
  select.onchange = () => go(select.selectedIndex);
  go(0);
  return [make("div", "steps", back, next, select, changes), view];
}
