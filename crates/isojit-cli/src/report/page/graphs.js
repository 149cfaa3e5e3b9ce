// A compilation's graphs: stepping through phases, and finding text and changes in one.

const MOST_DRAWN_LINES = 1000;

/** @param {Row} row */
function whyNoGraph({ compilation: { client, attempts, bundle }, cached }) {
  if (cached) return "It came from the cache, so no compiler ran.";
  if (!attempts.length && !bundle) return "It never started.";
  if (bundle && !bundle[1].includes("\nRetrying")) return "It hit a limit, so there was no retry with dumps on.";
  if (bundle) return "Its retry made no dump: it failed before the first, or its compiler makes none.";
  if (report.undumped) return report.undumped;
  if (report.clients[client].dumped) return "The dumps have none of it: the dump filter left it out, it ended before its first, or that was lost.";
  return "No input has dumps of its client. Dumps were off or were not given to the report, or its compiler makes none.";
}

/** Returns the bar with its controls, and a function that gives them a graph. */
function makeFinder() {
  const [input, count, change] = [make("input", "find"), make("span", "matches faint"), make("button", "change", "Next change")];
  Object.assign(input, { type: "search", placeholder: "Find (Enter: next)", ariaLabel: "Find in the graph" });
  /** @type {Shown | undefined} */
  let shown;
  let at = -1;
  /** @param {(entry: Entry, index: number) => boolean} test @param {boolean} backwards */
  const step = (test, backwards) => {
    const places = shown?.entries.flatMap((entry, index) => (test(entry, index) ? [index] : [])) ?? [];
    if (backwards) places.reverse();
    at = places.find((place) => (backwards ? place < at : place > at)) ?? places[0] ?? -1;
    shown?.reveal(at);
    return `${showCount(places.filter((place) => place <= at).length)} of ${showCount(places.length)}`;
  };
  const search = (backwards = false) => {
    const wanted = view.find.toLowerCase();
    const place = step(({ text }) => wanted !== "" && text.toLowerCase().includes(wanted), backwards);
    count.textContent = wanted && place;
  };
  /** @param {Entry | undefined} entry */
  const isChange = (entry) => entry?.style === "added" || entry?.style === "removed";
  change.onclick = (event) => (count.textContent = step((entry, index) => isChange(entry) && !isChange(shown?.entries[index - 1]), event.shiftKey));
  input.oninput = () => adjust({ find: input.value });
  input.onkeydown = (event) => void (event.key === "Enter" && search(event.shiftKey));
  /** @param {Shown | undefined} graph */
  const restart = (graph = shown) => {
    [shown, at, input.value] = [graph, -1, view.find];
    enable(change, graph?.entries.some(isChange) ?? false);
    search();
  };
  return { controls: [input, change, count], restart };
}

/** @param {Graph} graph @param {Graph | undefined} earlier */
async function showGraph(graph, earlier) {
  const [body, before] = await Promise.all([unpack(graph), unpack(earlier)]);
  /** @type {(string | HTMLElement)[]} */
  const summary = [`${counted(graph.size, "node").join(" ")} `];
  if (!body) {
    const why = "This graph is left out, to keep the report small. Give `isojit report` a larger --graph-budget, or dump fewer with --dump-filter.";
    return { summary, shown: /** @type {Shown} */ ({ element: make("p", "soft", why), entries: [], reveal() {} }) };
  }
  const blocks = compare(body, before ?? body);
  const lines = [...blocks.values()].flat();
  const [added, removed] = ["added", "removed"].map((change) => showCount(lines.filter((line) => line.change === change).length));
  if (before) summary.push(make("span", "plus", `+${added} `), make("span", "bad", `−${removed}`));
  else summary.push(earlier ? "(the one before is left out)" : "(the first)");
  return { summary, shown: body.drawing && lines.length <= MOST_DRAWN_LINES ? drawGraph(body, body.drawing, blocks) : listGraph(body, blocks) };
}

/** Returns the parts, and a function that makes them follow the view. @param {Row} row */
function showGraphs(row) {
  const graphs = row.compilation.graphs ?? [];
  if (!graphs.length) return { parts: [make("h3", "", "Graphs"), make("p", "why faint", whyNoGraph(row))], follow() {} };
  const [back, next, scopes, phases] = [make("button", "back", "←"), make("button", "next", "→"), make("select", "scopes"), make("select", "phases")];
  const [changes, holder, finder] = [make("span", "changes faint"), make("div", "graph"), makeFinder()];
  [back.ariaLabel, next.ariaLabel, scopes.ariaLabel, phases.ariaLabel] = ["Previous phase", "Next phase", "Scope", "Phase"];
  const isRetry = graphs.every((graph) => graph.retry);
  const byScope = grouped(graphs.keys(), (index) => (graphs[index].retry && !isRetry ? "retry › " : "") + graphs[index].scope);
  const series = [...byScope.values()];
  for (const name of byScope.keys()) scopes.append(make("option", "", name));
  scopes.hidden = series.length === 1;
  let [current, own] = [-1, /** @type {number[]} */ ([])];
  const follow = async () => {
    // A failure's last graph is what the failing pass got.
    const given = view.graph !== "" && graphs[Number(view.graph)];
    const index = given ? Number(view.graph) : row.failed ? graphs.length - 1 : 0;
    if (index === current) return finder.restart();
    if (!own.includes(index)) {
      scopes.selectedIndex = series.findIndex((members) => members.includes(index));
      own = series[scopes.selectedIndex];
      phases.replaceChildren();
      for (const member of own) phases.append(make("option", "", graphs[member].title));
    }
    const [place, isFirst] = [own.indexOf(index), current < 0];
    [current, phases.selectedIndex, holder.ariaBusy] = [index, place, "true"];
    enable(back, place > 0);
    enable(next, place < own.length - 1);
    const { summary, shown } = await showGraph(graphs[index], graphs[own[place - 1]]);
    if (current !== index) return;
    changes.replaceChildren(...summary);
    holder.replaceChildren(shown.element);
    holder.ariaBusy = "false";
    // A link or Back has named this phase.
    if (given && (isFirst || bar.getBoundingClientRect().bottom > innerHeight)) heading.scrollIntoView();
    finder.restart(shown);
  };
  /** @param {number | undefined} index */
  const open = (index) => index !== undefined && go({ graph: String(index) });
  back.onclick = () => open(own[phases.selectedIndex - 1]);
  next.onclick = () => open(own[phases.selectedIndex + 1]);
  phases.onchange = () => open(own[phases.selectedIndex]);
  scopes.onchange = () => open(series[scopes.selectedIndex][0]);
  const ofRetry = make("p", "faint", "The first attempt made no dumps. These were made after it had failed, in a fresh isolate.");
  const bar = make("div", "steps", scopes, back, next, phases, changes, make("div", "finder", ...finder.controls));
  const heading = make("h3", "", isRetry ? "Graphs of the retry" : "Graphs");
  return { parts: [heading, ...(isRetry ? [ofRetry] : []), bar, holder], follow };
}
