// The summary, and what ties the views together.

const TOTALS = [
  [showCount(rows.length), "compilations"],
  [showCount(rows.filter((row) => row.outcome.endsWith("success")).length), "succeeded"],
  ...(rows.some((row) => row.cached) ? [[showCount(rows.filter((row) => row.cached).length), "cached"]] : []),
  [showCount(allBars.filter((bar) => bar.attempt.outcome === "bailout").length), "bailouts"],
  [showCount(allBars.filter((bar) => severity(bar.attempt.outcome) === "bad").length), "failures"],
  [showCount(allBars.filter((bar) => bar.isRetry).length), "retries"],
  [showCount(allBars.filter((bar) => bar.isRestart).length), "restarts"],
  [showTime(rows.reduce((sum, row) => sum + (row.time ?? 0), 0)), "compiling"],
  [showCount(rows.reduce((sum, row) => sum + (row.size ?? 0), 0)), "bytes of code"],
  [showTime(span), `from ${new Date(report.began).toISOString().slice(0, 19).replace("T", " ")} UTC`],
];
// Without a log, only the first is known.
for (const [value, meaning] of TOTALS.slice(0, report.began ? undefined : 1)) find("#summary").append(make("div", "", make("b", "", value), meaning));
for (const note of report.notes) find("#notes").append(make("li", "", note));

/** @param {Row} row */
function chooseRow(row) {
  showDetail(row);
  for (const mark of markers) mark(row);
}
const markers = [showTimeline(chooseRow), showTable(chooseRow)];

// It opens on a failure if there is one, and otherwise on the slowest.
const slowest = rows.reduce((best, row) => ((row.time ?? 0) > (best.time ?? 0) ? row : best), rows[0]);
if (rows.length) chooseRow(rows.find((row) => row.failed && severity(row.outcome) === "bad") ?? slowest);
else find("#detail").append(make("p", "faint", "The inputs have no compilations."));
