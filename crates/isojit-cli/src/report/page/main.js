// The summary, and the start of the views.

/** @param {string} via @param {string} meaning */
const countVia = (via, meaning) => [rows.filter((row) => row.via === via).length].filter(Boolean).map((count) => [showCount(count), meaning]);

const TOTALS = [
  counted(rows.length, "compilation"),
  ...(report.clients.length > 1 ? [[showCount(report.clients.length), "hosts"]] : []),
  [showCount(rows.filter((row) => row.outcome.endsWith("success")).length), "succeeded"],
  ...countVia("cache", "cached"),
  ...countVia("pool", "in a pool"),
  ...countVia("cluster", "in a cluster"),
  counted(allBars.filter((bar) => bar.attempt.outcome === "bailout").length, "bailout"),
  counted(allBars.filter((bar) => severity(bar.attempt.outcome) === "bad").length, "failure"),
  counted(allBars.filter((bar) => bar.isRetry).length, "retry", "retries"),
  counted(allBars.filter((bar) => bar.isRestart).length, "restart"),
  [showTime(total(rows, (row) => row.time ?? 0)), "compiling"],
  ...(rows.some((row) => row.dump) ? [[showTime(total(rows, (row) => row.dump)), "dumping"]] : []),
  counted(total(rows, (row) => row.size ?? 0), "byte of code", "bytes of code"),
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
