// A row an isolate. It is a canvas, so that 100,000 compilations still draw at once.

const LANE = 26;
const GUTTER = 72;
const TIER_HUES = [172, 215, 268, 305];
const [BAD, SOFT, RESTART] = ["#d92d20", "#e5a50a", "#1d2430"];

/** @typedef {{row: Row, attempt: Attempt, isRetry: boolean, isRestart: boolean}} Bar */

/** @type {Map<string, Bar[]>} */
const barsByIsolate = new Map();
for (const row of rows) {
  row.compilation.attempts.forEach((attempt, index) => {
    if (attempt.isolate === null) return;
    const name = `${report.clients.length > 1 ? `${row.compilation.client + 1}: ` : ""}isolate ${attempt.isolate}`;
    const bar = { row, attempt, isRetry: index > 0, isRestart: false };
    if (!barsByIsolate.get(name)?.push(bar)) barsByIsolate.set(name, [bar]);
  });
}
const lanes = [...barsByIsolate].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
for (const [, bars] of lanes) {
  bars.sort((a, b) => a.attempt.start - b.attempt.start).forEach((bar, index) => (bar.isRestart = index > 0 && bar.attempt.pid !== bars[index - 1].attempt.pid));
}
const allBars = lanes.flatMap(([, bars]) => bars);
const span = allBars.reduce((last, bar) => Math.max(last, bar.attempt.end), 1);

/** @param {number | null} tier @param {boolean} isFrontEnd */
const tierColour = (tier, isFrontEnd) => `hsl(${TIER_HUES[((tier ?? 1) + 3) % 4]} 62% ${isFrontEnd ? 70 : 42}%)`;

/** Returns a function that marks a row. @param {(row: Row) => void} choose */
function showTimeline(choose) {
  const canvas = /** @type {HTMLCanvasElement} */ (find("canvas"));
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  let [from, to, dragged] = [0, span * 1.01, 0];
  /** @type {Row | undefined} */
  let chosen;
  const scale = () => (canvas.clientWidth - GUTTER) / (to - from);
  /** @param {number} time */
  const x = (time) => Math.max(GUTTER, GUTTER + (time - from) * scale());
  const paint = () => {
    const height = lanes.length * LANE + 16;
    [canvas.style.height, canvas.width, canvas.height] = [`${height}px`, canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    /** @param {string} colour @param {number} start @param {number} end @param {number} top @param {number} tall */
    const box = (colour, start, end, top, tall, least = 1) => {
      pen.fillStyle = colour;
      pen.fillRect(x(start), top, Math.max(least, x(end) - x(start) - 0.5), tall);
    };
    const decade = 10 ** Math.floor(Math.log10((to - from) / 12));
    const step = decade * ([1, 2, 5].find((factor) => decade * factor * 12 >= to - from) ?? 10);
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      box("#dfe3ea", time, time, 0, height);
      pen.fillStyle = "#667085";
      pen.fillText(`${(time / 1e6).toLocaleString("en")} ms`, x(time) + 3, 10);
    }
    lanes.forEach(([name, bars], lane) => {
      const [top, visible] = [18 + lane * LANE, bars.filter(({ attempt }) => attempt.end >= from && attempt.start <= to)];
      pen.fillStyle = "#1d2430";
      pen.fillText(name, 0, top + 13);
      let painted = 0;
      for (const { row, attempt } of visible) {
        if (x(attempt.end) < painted) continue;
        painted = Math.floor(x(attempt.end)) + 1;
        box(tierColour(row.compilation.tier, false), attempt.start, attempt.end, top, 18);
        if (attempt.middle !== null) box(tierColour(row.compilation.tier, true), attempt.start, attempt.middle, top, 18, 0);
      }
      // What went wrong goes on top, and is never too thin to see.
      for (const { row, attempt, isRetry, isRestart } of visible) {
        if (attempt.outcome !== "success") box(severity(attempt.outcome) === "bad" ? BAD : SOFT, attempt.start, attempt.end, top, 18, 3);
        if (isRestart) box(RESTART, attempt.start, attempt.start, top - 4, 26, 1.5);
        if (isRetry) pen.fillText("↻", x(attempt.start) - 12, top + 13);
        if (row === chosen) box(RESTART, attempt.start, attempt.end, top + 19, 3, 4);
      }
    });
  };
  /** @param {MouseEvent} event */
  const under = (event) => {
    const [time, slack] = [from + (event.offsetX - GUTTER) / scale(), 3 / scale()];
    const near = lanes[Math.floor((event.offsetY - 14) / LANE)]?.[1].filter(({ attempt }) => attempt.start - slack <= time && time <= attempt.end + slack) ?? [];
    return (near.find((bar) => bar.row.failed) ?? near.find(({ attempt }) => attempt.start <= time && time <= attempt.end) ?? near[0])?.row;
  };
  /** @param {number} start @param {number} length */
  const look = (start, length) => {
    const shown = Math.min(span * 1.01, Math.max(1e4, length));
    from = Math.max(0, Math.min(start, span * 1.01 - shown));
    to = from + shown;
    paint();
  };
  canvas.onwheel = (event) => {
    const [time, factor] = [from + (event.offsetX - GUTTER) / scale(), event.deltaY > 0 ? 1.4 : 1 / 1.4];
    event.preventDefault();
    look(time - (time - from) * factor, (to - from) * factor);
  };
  canvas.onmousemove = (event) => {
    const row = under(event);
    canvas.title = row ? `${row.compilation.name} · ${row.outcome} · ${showTime(row.time ?? 0)}` : "";
    dragged = event.buttons ? dragged + Math.abs(event.movementX) : 0;
    if (event.buttons) look(from - event.movementX / scale(), to - from);
  };
  canvas.onclick = (event) => {
    const row = under(event);
    if (row && dragged < 4) choose(row);
  };
  window.addEventListener("resize", paint);

  const tiers = [...new Set(allBars.map((bar) => bar.row.compilation.tier))].sort();
  const keys = tiers.flatMap((tier) => [[tierColour(tier, true), `tier ${tier} front end`], [tierColour(tier, false), "back end"]]);
  find("#legend").append("Scroll to zoom, drag to pan.");
  for (const [colour, meaning] of [...keys, [SOFT, "bailout"], [BAD, "failure"], [RESTART, "new process (↻ retry)"]]) {
    const swatch = make("i", "");
    swatch.style.background = colour;
    find("#legend").append(swatch, meaning);
  }
  find("#timeline").hidden = !lanes.length;
  paint();
  return (/** @type {Row} */ row) => {
    chosen = row;
    paint();
  };
}
