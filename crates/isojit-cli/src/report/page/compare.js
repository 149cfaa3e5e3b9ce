// A graph's nodes as lines, with what has changed since the graph before it.

/** @typedef {{label: string, block: number | null, node: number, change: "" | "added" | "removed"}} Line */

/** @param {Graph | undefined} graph @returns {Promise<GraphBody | undefined>} */
async function unpack(graph) {
  if (!graph || graph.body === null) return undefined;
  const bytes = Uint8Array.from(atob(report.bodies[graph.body]), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * For each label, the place of an equal one among the others, or -1. Ids need not last from phase to phase.
 * A label's comment does not count.
 * @param {string[]} labels @param {string[]} others
 */
function partners(labels, others) {
  /** @param {string} label */
  const key = (label) => label.split("  ;")[0];
  const free = grouped([...others.keys()].reverse(), (place) => key(others[place]));
  return labels.map((label) => free.get(key(label))?.pop() ?? -1);
}

/** The lines by block. A removed one follows the line that it followed. @param {GraphBody} body @param {GraphBody} before */
function compare(body, before) {
  const [olds, news] = [partners(body.labels, before.labels), partners(before.labels, body.labels)];
  let anchor = -1;
  const gone = before.labels.flatMap((label, place) => {
    const block = before.homes[place];
    if (news[place] >= 0) anchor = news[place];
    const line = /** @type {Line} */ ({ label, block, node: -1, change: "removed" });
    return news[place] >= 0 ? [] : [{ line, after: body.homes[anchor] === block ? anchor : -1 }];
  });
  const following = grouped(gone, ({ after }) => after);
  /** @param {number} node */
  const removedAfter = (node) => following.get(node)?.map(({ line }) => line) ?? [];
  const kept = body.labels.flatMap((label, node) => [/** @type {Line} */ ({ label, block: body.homes[node], node, change: olds[node] < 0 ? "added" : "" }), ...removedAfter(node)]);
  /** @type {Map<number | null, Line[]>} */
  const blocks = new Map(body.blocks.map(([id]) => [id, []]));
  for (const [id, lines] of grouped([...removedAfter(-1), ...kept], (line) => line.block)) blocks.set(id, lines);
  return blocks;
}

/** @param {Line} line */
const marked = ({ label, change }) => `${{ "": " ", added: "+", removed: "−" }[change]} ${label}`;

/** @param {number | null} id */
const blockName = (id) => (id === null ? "nodes" : `block${id}`);

/**
 * A graph on the page. Its entries are its blocks' names and its lines, in order, and `reveal` scrolls to one and marks it.
 * @typedef {{text: string, style: string}} Entry
 * @typedef {{element: HTMLElement, entries: Entry[], reveal: (entry: number) => void}} Shown
 */
