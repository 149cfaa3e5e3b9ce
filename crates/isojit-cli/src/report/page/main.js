// The summary, and the start of the views.

/** @param {string} via @param {string} meaning */
const countVia = (via, meaning) => [rows.filter((row) => row.via === via).length].filter(Boolean).map((count) => [showCount(count), meaning]);

const TOTALS = [
  [showCount(rows.length), "compilations"],
  ...(report.clients.length > 1 ? [[showCount(report.clients.length), "hosts"]] : []),
  [showCount(rows.filter((row) => row.outcome.endsWith("success")).length), "succeeded"],
  ...countVia("cache", "cached"),
  ...countVia("pool", "in a pool"),
  ...countVia("cluster", "in a cluster"),
  [showCount(allBars.filter((bar) => bar.attempt.outcome === "bailout").length), "bailouts"],
  [showCount(allBars.filter((bar) => severity(bar.attempt.outcome) === "bad").length), "failures"],
  [showCount(allBars.filter((bar) => bar.isRetry).length), "retries"],
  [showCount(allBars.filter((bar) => bar.isRestart).length), "restarts"],
  [showTime(total(rows, (row) => row.time ?? 0)), "compiling"],
  ...(rows.some((row) => row.dump) ? [[showTime(total(rows, (row) => row.dump)), "dumping"]] : []),
  [showCount(total(rows, (row) => row.size ?? 0)), "bytes of code"],
  [showTime(span), `from ${new Date(report.began).toISOString().slice(0, 19).replace("T", " ")} UTC`],
];
// Without a log, only the first is known.
for (const [value, meaning] of TOTALS.slice(0, report.began ? undefined : 1)) find("#summary").append(make("div", "", make("b", "", value), meaning));
for (const note of report.notes) find("#notes").append(make("li", "", note));

showTimeline();
showTable();
showDetail();
window.addEventListener("popstate", () => readView(false));
readView(true);
