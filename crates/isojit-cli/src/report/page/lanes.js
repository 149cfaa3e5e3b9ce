// The timeline's contents: a bar for each attempt, and a lane for each isolate.

/** @typedef {{row: Row, attempt: Attempt, isRetry: boolean, isRestart: boolean}} Bar */

/** A pool's isolates serve all hosts of a machine, so they share their lanes. @param {Bar} bar */
function laneName({ row, attempt: { via, isolate, pid } }) {
  const hasHosts = report.clients.length > 1;
  if (via === "pool") return `${hasHosts ? `${report.clients[row.compilation.client].host?.[0] ?? ""} ` : ""}pool pid ${pid}`;
  return `${hasHosts ? `${row.host} ` : ""}${via === "cache" ? via : `${via ?? "isolate"} ${isolate}`}`;
}

/** @type {Bar[]} */
const allBars = rows
  .flatMap((row) => row.compilation.attempts.map((attempt, index) => ({ row, attempt, isRetry: index > 0, isRestart: false })))
  .filter(({ attempt }) => attempt.isolate !== null || attempt.via === "cache")
  .sort((a, b) => a.attempt.start - b.attempt.start);

const lanes = [...grouped(allBars, laneName)].sort(([a], [b]) => naturally(a, b));
for (const [, bars] of lanes) {
  // Processes in containers can have one name and one number.
  for (const own of grouped(bars.filter((bar) => !bar.attempt.via), (bar) => bar.row.compilation.client).values()) {
    own.forEach((bar, index) => (bar.isRestart = index > 0 && bar.attempt.pid !== own[index - 1].attempt.pid));
  }
}

const span = allBars.reduce((last, bar) => Math.max(last, bar.attempt.end), 1);
