// One compilation.

/** Branches are built when they are first opened. @param {Expansion[]} expansions */
function showTree(expansions) {
  /** @type {Map<number | null, number[]>} */
  const children = new Map();
  expansions.forEach(({ parent }, index) => children.get(parent)?.push(index) ?? children.set(parent, [index]));
  /** @param {HTMLElement} holder @param {number | null} parent @param {number} depth */
  const fill = (holder, parent, depth) => {
    for (const index of (children.get(parent) ?? []).sort((a, b) => expansions[a].position - expansions[b].position)) {
      const [owner, receiver] = [expansions[index].class, expansions[index].receiver].map((name) => name?.split(/::|[.$]/).at(-1));
      const label = (owner ? `${owner}${receiver && receiver !== owner ? `<${receiver}>` : ""}.` : "") + expansions[index].name;
      if (!children.has(index)) {
        holder.append(make("div", "", label));
        continue;
      }
      const branch = holder.appendChild(make("details", "", make("summary", "", label)));
      branch.addEventListener("toggle", () => fill(branch, index, depth + 1), { once: true });
      branch.open = depth < (expansions.length < 16 ? 8 : 1);
    }
    return holder;
  };
  return fill(make("section", "tree"), null, 0);
}

/** @param {LogEvent[]} events */
function showEvents(events) {
  const table = make("table", "events");
  for (const [name, time, keys] of events) {
    const shown = Object.entries(keys).filter(([key]) => !["stack_trace", "expansion", "reason"].includes(key) || name === "dequeued");
    const details = shown.filter(([, value]) => value !== false).map(([key, value]) => `${key.replace(/_count$/, key === "node_count" ? "s" : "").replaceAll("_", "\u00a0")}\u00a0${value === true ? "" : value}`.trim());
    table.append(make("tr", "", make("td", "number faint", `+${showTime(time - events[0][1])}`), make("td", name === "failure" ? "bad" : "", name), make("td", "faint", details.join(" · "))));
  }
  return table;
}

/** @param {string} title @param {string} text @param {boolean} open */
const folded = (title, text, open) => Object.assign(make("details", "", make("summary", "", title), make("pre", "", text)), { open });

/** @param {Row} row */
function showDetail({ compilation, outcome, cached, time }) {
  const { events, graphs, bundle, tier } = compilation;
  const facts = [`id ${compilation.id}`, tier === null ? "" : `tier ${tier}`, outcome, cached ? "cached" : "", time === null ? "" : showTime(time)];
  /** @type {HTMLElement[]} */
  const parts = [make("h2", "", compilation.name), make("div", "faint", facts.filter(Boolean).join(" · "))];
  events.filter(([name]) => name === "failure").forEach(([, , keys], index) => {
    parts.push(make("h3", "", index ? "The retry's failure" : "Failure"), make("div", severity(String(keys.kind)), `${keys.kind}: ${keys.reason}`));
    if (keys.stack_trace) parts.push(folded("Trace", String(keys.stack_trace), false));
  });
  if (bundle) parts.push(make("h3", "", "Bundle"), folded(`${bundle[0]}/retry.log`, bundle[1], !events.length));
  if (events.length) parts.push(make("h3", "", "Events"), showEvents(events));
  const tree = events.map((event) => event[2].expansion).filter(Array.isArray).at(-1);
  if (tree && tree.length > 1) parts.push(make("h3", "", "Expansion tree"), showTree(tree));
  parts.push(make("h3", "", "Graphs"), ...(graphs ? showPhases(graphs) : [make("p", "faint", "No dump has this compilation.")]));
  find("#detail").replaceChildren(...parts);
  find("#detail").scrollTop = 0;
}
