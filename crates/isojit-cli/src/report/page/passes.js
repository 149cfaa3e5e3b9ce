// Time by pass, for one compilation or for many.

/** @param {Row[]} chosen @param {number} first How many are shown before the rest is asked for. */
function showPasses(chosen, first) {
  /** @type {Map<number, {time: number, runs: number, most: number, slowest: Row}>} */
  const sums = new Map();
  for (const row of chosen) {
    for (const [name, time, runs] of row.compilation.attempts.flatMap((attempt) => attempt.passes)) {
      const sum = sums.get(name) ?? { time: 0, runs: 0, most: 0, slowest: row };
      sums.set(name, { time: sum.time + time, runs: sum.runs + runs, most: Math.max(sum.most, time), slowest: time > sum.most ? row : sum.slowest });
    }
  }
  const why = "The log has no phases here. It was written by isojit 0.1, the compiler names none, or no compiler ran.";
  if (!sums.size) return make("p", "why faint", why);
  const sorted = [...sums].sort(([, a], [, b]) => b.time - a.time);
  const whole = total(sorted, ([, sum]) => sum.time) || 1;
  const titles = ["Pass", "Time", "Share", "Runs", ...(chosen.length > 1 ? ["Slowest in"] : [])];
  const table = make("table", "passes", make("tr", "", ...titles.map((title) => make("th", ["Time", "Runs"].includes(title) ? "number" : "", title))));
  /** @param {typeof sorted} some */
  const add = (some) => some.forEach(([name, { time, runs, slowest }]) => {
    const [share, link] = [make("td", "share", `${((100 * time) / whole).toFixed(1)}%`), make("button", "link", slowest.compilation.name)];
    share.style.backgroundSize = `${(100 * time) / whole}% 70%`;
    link.onclick = () => choose(slowest);
    const cells = [make("td", "", report.passes[name]), make("td", "number", showTime(time)), share, make("td", "number", showCount(runs)), make("td", "", link)];
    table.append(make("tr", "", ...cells.slice(0, titles.length)));
  });
  add(sorted.slice(0, first));
  const more = make("button", "link", `All ${sorted.length} passes`);
  more.hidden = sorted.length <= first;
  more.onclick = () => {
    add(sorted.slice(first));
    table.tabIndex = -1;
    table.focus({ preventScroll: true });
    more.hidden = true;
  };
  return make("div", "", table, more);
}
