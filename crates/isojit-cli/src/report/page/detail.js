// The right-hand pane: one compilation, or the passes of all.

/** Branches are built when they are first opened. @param {Expansion[]} expansions */
function showTree(expansions) {
  const children = grouped(expansions.keys(), (index) => expansions[index].parent);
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

/** Times count from each attempt's start, without its dumps. @param {LogEvent[]} events */
function showEvents(events) {
  const table = make("table", "events");
  let start = null;
  for (const [name, time, keys] of events) {
    if (name === "started" || name === "retry") start = time;
    const shown = Object.entries(keys).filter(([key]) => !["stack_trace", "expansion", "reason", "dump_ns"].includes(key) || name === "dequeued");
    const details = shown.filter(([, value]) => value !== false).map(([key, value]) => {
      const [words, isTime] = [key.replace(/_ns$/, "").replace(/_count$/, key === "node_count" ? "s" : ""), key.endsWith("_ns")];
      return `${words} ${isTime ? showTime(Number(value)) : value === true ? "" : value}`.trim().replace(/[_ ]/g, "\u00a0");
    });
    const since = start === null ? "" : `+${showTime(Math.max(0, time - start - Number(keys.dump_ns ?? 0)))}`;
    table.append(make("tr", "", make("td", "number faint", since), make("td", name === "failure" ? "bad" : "", name), make("td", "faint", details.join(" · "))));
  }
  return table;
}

/** @param {Record<string, unknown>} failure */
function whyNoTrace({ kind, reason, cached }) {
  if (cached) return "It came from the cache, so no compiler ran.";
  if (kind === "bailout" || kind === "cancelled") return "Nothing went wrong in the compiler.";
  if (kind === "error") return "The compiler gave none with its error.";
  if (kind === "out_of_memory" || kind === "protocol") return "The isolate was killed at once, and had printed nothing.";
  if (kind === "timed_out") return "The isolate did not say where it was. It may block signals, or be built with isojit 0.1.";
  return /SIGKILL|exited/.test(String(reason)) ? "The isolate ended without a fault of its own, and had printed nothing." : "The isolate printed nothing. It may be built with isojit 0.1.";
}

/** @param {string} title @param {string} text @param {boolean} open */
const folded = (title, text, open) => Object.assign(make("details", "", make("summary", "", title), make("pre", "", text)), { open });

/** Returns a function that makes it follow the view. @param {Row} row */
function showCompilation(row) {
  const { compilation: { id, name, events, attempts, bundle, tier }, outcome, cached, via, host, time, dump } = row;
  const facts = [`id ${id}`, tier === null ? "" : `tier ${tier}`, outcome, cached ? "cached" : via && `in the ${via}`, time === null ? "" : showTime(time)];
  if (dump) facts.push(`and ${showTime(dump)} for dumps`);
  if (report.clients.length > 1) facts.push(`host ${host}`);
  /** @type {HTMLElement[]} */
  const parts = [make("h2", "", name), make("div", "faint", facts.filter(Boolean).join(" · "))];
  events.filter(([event]) => event === "failure").forEach(([, , keys], index) => {
    parts.push(make("h3", "", index ? "The retry's failure" : "Failure"), make("div", `reason ${severity(String(keys.kind))}`, `${keys.kind}: ${keys.reason}`));
    parts.push(keys.stack_trace ? folded("Trace", String(keys.stack_trace).replace(/^\n+/, ""), !index) : make("p", "why faint", `No trace. ${whyNoTrace(keys)}`));
  });
  if (bundle) parts.push(make("h3", "", "Bundle"), folded(`${bundle[0]}/retry.log`, bundle[1], !events.length));
  if (events.length) parts.push(make("h3", "", "Events"), showEvents(events));
  if (attempts.length && !cached) parts.push(make("h3", "", "Time by pass"), showPasses([row], 6));
  const tree = events.map((event) => event[2].expansion).filter(Array.isArray).at(-1);
  if (tree && tree.length > 1) parts.push(make("h3", "", "Expansion tree"), showTree(tree));
  const graphs = showGraphs(row);
  find("#detail").replaceChildren(...parts, ...graphs.parts);
  return graphs.follow;
}

function showDetail() {
  const [detail, toggle] = [find("#detail"), find("#passes")];
  /** @type {() => void} */
  let follow = () => {};
  toggle.onclick = () => go({ pane: view.pane ? "" : "passes" });
  watchers.push((changed) => {
    const row = chosenRow();
    if (!changed("pane", ...(view.pane ? /** @type {const} */ (["filter", "failed"]) : /** @type {const} */ (["compilation"])))) return changed("graph", "find") && follow();
    const hadFocus = detail.contains(document.activeElement);
    [follow, toggle.ariaPressed, detail.scrollTop] = [() => {}, String(view.pane !== ""), 0];
    if (view.pane) {
      const which = `${counted(matching.size, "compilation").join(" ")}${matching.size < rows.length ? " that the filter shows" : ""}, without dumps`;
      const parts = matching.size || !rows.length ? [make("p", "faint", which), showPasses([...matching], 50)] : [make("p", "why faint", "Nothing matches the filter.")];
      detail.replaceChildren(make("h2", "", "Time by pass"), ...parts);
    } else if (row) follow = showCompilation(row);
    else if (view.compilation) detail.replaceChildren(make("h2", "", "Not in this report"), make("p", "why faint", "The link names a compilation of another report. Choose one in the table."));
    else detail.replaceChildren(make("p", "faint", "The inputs have no compilations."));
    if (hadFocus) detail.focus();
    return follow();
  });
}
