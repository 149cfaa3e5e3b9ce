// The timeline. It is a canvas of what is in sight, so that 100,000 compilations and 1,000 lanes still draw at once.

const LANES_IN_SIGHT = 16;
const LANE = lanes.length > 6 ? 17 : 26;
const AXIS = 16;
const FONT = "11px system-ui, sans-serif";
const TIER_HUES = [172, 215, 268, 305];
const [BAD, SOFT, INK, OTHER, DUMPS] = ["#d92d20", "#e5a50a", "#1d2430", "#98a2b3", "#d9d2c3"];

/** @param {number | null} tier @param {boolean} isFrontEnd */
const tierColour = (tier, isFrontEnd) => `hsl(${TIER_HUES[((tier ?? 1) + 3) % 4]} 62% ${isFrontEnd ? 80 : 62}%)`;

/** The nanoseconds that are in sight. */
function timesInSight() {
  const [from, to] = view.time.split("-").map(Number);
  return from >= 0 && to > from && to < Infinity ? [from, to] : [0, span * 1.01];
}

/** @param {number} start @param {number} length @returns {Partial<View>} */
function looking(start, length) {
  const shown = Math.max(1e4, length);
  const from = Math.max(0, Math.min(start, span * 1.01 - shown));
  return { time: shown >= span * 1.01 ? "" : `${Math.round(from)}-${Math.round(from + shown)}` };
}

/** A name that was only cut would look like another. @param {CanvasRenderingContext2D} pen @param {string} name @param {number} room */
function fitted(pen, name, room) {
  let text = name;
  while (text.length > 1 && pen.measureText(text).width > room) text = `${text.slice(0, Math.min(text.length - 2, room / 3))}…`;
  return text;
}

/** @param {CanvasRenderingContext2D} pen @param {Bar[]} bars @param {number} top @param {(time: number) => number} x */
function paintBars(pen, bars, top, x) {
  const [tall, chosen] = [LANE > 20 ? 18 : 13, chosenRow()];
  /** @param {string} colour @param {number} start @param {number} end */
  const box = (colour, start, end, least = 0, y = top, height = tall) => {
    pen.fillStyle = colour;
    pen.fillRect(x(start), y, Math.max(least, x(end) - x(start) - 0.5), height);
  };
  /** @param {Bar} bar */
  const paint = ({ row, attempt: { start, end, front, back, dump, outcome } }) => {
    const { tier, name } = row.compilation;
    const trouble = outcome === "success" ? "" : severity(outcome) === "bad" ? BAD : SOFT;
    if (trouble) box(trouble, start, end, 3);
    else if (x(end) - x(start) < 3) box(front + back ? tierColour(tier, false) : OTHER, start, end, 1);
    else {
      // Dumps are spread over the attempt, and shown together at its end.
      box(OTHER, start, end - dump);
      box(DUMPS, end - dump, end);
      box(tierColour(tier, true), start, start + front);
      box(tierColour(tier, false), start + front, start + front + back);
    }
    if (x(end) - x(start) < 30) return;
    pen.fillStyle = trouble === BAD ? "#fff" : INK;
    pen.fillText(fitted(pen, name, x(end) - x(start) - 6), x(start) + 3, top + tall / 2 + 4);
  };
  // What matches the filter goes on top, and above that what went wrong, which is never too thin to see.
  const layers = grouped(bars, ({ row, attempt }) => (matching.has(row) ? (attempt.outcome === "success" ? 1 : 2) : 0));
  for (const layer of /** @type {const} */ ([0, 1, 2])) {
    let painted = 0;
    pen.globalAlpha = layer ? 1 : 0.15;
    for (const bar of layers.get(layer) ?? []) {
      if (x(bar.attempt.end) < painted) continue;
      painted = Math.floor(x(bar.attempt.end)) + 1;
      paint(bar);
    }
  }
  for (const { row, attempt: { start, end }, isRetry, isRestart } of bars) {
    if (isRestart) box(INK, start, start, 1.5, top - 2, tall + 4);
    if (row === chosen) box(INK, start, end, 4, top + tall + 1, 2);
    if (isRetry) Object.assign(pen, { fillStyle: INK }).fillText("↻", x(start) - 12, top + tall / 2 + 4);
  }
}

function showLegend() {
  const tiers = [...new Set(allBars.map((bar) => bar.row.compilation.tier))].sort((a, b) => (a ?? 0) - (b ?? 0));
  const keys = tiers.flatMap((tier) => [[tierColour(tier, true), `tier ${tier} front end`], [tierColour(tier, false), "back end"]]);
  keys.push([OTHER, "the rest"], ...(rows.some((row) => row.dump) ? [[DUMPS, "dumps"]] : []));
  for (const [colour, meaning] of [...keys, [SOFT, "bailout"], [BAD, "failure"], [INK, "new process (↻ retry)"]]) {
    const swatch = make("i", "");
    swatch.style.background = colour;
    find("#legend").append(make("span", "", swatch, meaning));
  }
}

function showTimeline() {
  const [canvas, scroller] = [/** @type {HTMLCanvasElement} */ (find("canvas")), find("#lanes")];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const height = Math.min(lanes.length, LANES_IN_SIGHT) * LANE + AXIS;
  pen.font = FONT;
  const gutter = 10 + lanes.reduce((widest, [name]) => Math.max(widest, pen.measureText(name).width), 0);
  [scroller.style.height, canvas.style.height, find("#lanes div").style.height] = [`${height}px`, `${height}px`, `${lanes.length * LANE + AXIS}px`];
  const scale = () => (canvas.clientWidth - gutter) / timesInSight().reduce((from, to) => to - from);
  /** @param {MouseEvent} event */
  const timeAt = (event) => timesInSight()[0] + (event.offsetX - gutter) / scale();
  const paint = () => {
    const [[from, to], pixels, width, first] = [timesInSight(), scale(), canvas.clientWidth, Math.round(scroller.scrollTop / LANE)];
    /** @param {number} time */
    const x = (time) => Math.min(width + 9, Math.max(gutter, gutter + (time - from) * pixels));
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = FONT;
    const decade = 10 ** Math.floor(Math.log10((to - from) / 12));
    const step = decade * ([1, 2, 5].find((factor) => decade * factor * 12 >= to - from) ?? 10);
    for (let tick = 0; tick <= 12; tick++) {
      const time = (Math.ceil(from / step) + tick) * step;
      Object.assign(pen, { fillStyle: "#dfe3ea" }).fillRect(x(time), 0, 1, height);
      Object.assign(pen, { fillStyle: "#667085" }).fillText(`${(time / 1e6).toLocaleString("en")} ms`, x(time) + 3, 10);
    }
    lanes.slice(first, first + LANES_IN_SIGHT).forEach(([name, bars], lane) => {
      const top = AXIS + 1 + lane * LANE;
      Object.assign(pen, { fillStyle: INK }).fillText(name, 0, top + LANE / 2 + 1);
      paintBars(pen, bars.filter(({ attempt }) => attempt.end >= from && attempt.start <= to), top, x);
    });
  };
  /** @param {MouseEvent} event */
  const under = (event) => {
    const [time, slack, lane] = [timeAt(event), 3 / scale(), Math.round(scroller.scrollTop / LANE) + Math.floor((event.offsetY - AXIS) / LANE)];
    const all = lanes[lane]?.[1].filter(({ attempt }) => attempt.start - slack <= time && time <= attempt.end + slack) ?? [];
    const near = all.some((bar) => matching.has(bar.row)) ? all.filter((bar) => matching.has(bar.row)) : all;
    return (near.find((bar) => bar.row.failed) ?? near.find(({ attempt }) => attempt.start <= time && time <= attempt.end) ?? near[0])?.row;
  };
  /** @param {number} pixels */
  const pan = (pixels) => {
    const [from, to] = timesInSight();
    adjust(looking(from + pixels / scale(), to - from));
  };
  /** @param {number} factor @param {number} time What stays in its place. */
  const zoom = (factor, time) => {
    const [from, to] = timesInSight();
    adjust(looking(time - (time - from) * factor, (to - from) * factor));
  };
  canvas.onwheel = (event) => {
    // Over their names, it scrolls the lanes.
    if (event.offsetX < gutter) return;
    event.preventDefault();
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX || event.deltaY);
    else zoom(1.4 ** Math.max(-1, Math.min(1, event.deltaY / 50)), timeAt(event));
  };
  canvas.onkeydown = (event) => {
    const middle = timesInSight().reduce((from, to) => (from + to) / 2);
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = { ArrowLeft: () => pan(-100), ArrowRight: () => pan(100), "+": () => zoom(0.5, middle), "-": () => zoom(2, middle) };
    if (!event.altKey && !event.ctrlKey && !event.metaKey) actions[event.key]?.();
  };
  let dragged = 0;
  canvas.onmousedown = () => (dragged = 0);
  canvas.onmousemove = (event) => {
    const row = under(event);
    canvas.title = row ? `${row.compilation.name} · ${row.outcome} · ${showTime(row.time ?? 0)}` : "";
    if (!event.buttons) return;
    dragged += Math.abs(event.movementX);
    pan(-event.movementX);
  };
  canvas.onclick = (event) => {
    const row = under(event);
    if (row && dragged < 4) go(choosing(row));
  };
  find("#reset").onclick = () => go({ time: "" });
  find("#close").onclick = () => {
    const attempts = chosenRow()?.compilation.attempts ?? [];
    const length = (attempts.at(-1)?.end ?? 0) - attempts[0]?.start;
    if (attempts.length) go(looking(attempts[0].start - length, 3 * length));
  };
  scroller.onscroll = paint;
  new ResizeObserver(paint).observe(canvas);
  watchers.push((changed) => {
    const [row, [from, to]] = [chosenRow(), timesInSight()];
    const lane = changed("compilation") ? lanes.findIndex(([, bars]) => bars.some((bar) => bar.row === row)) : -1;
    if (row && lane >= 0) {
      const { start, end } = row.compilation.attempts[0];
      scroller.scrollTop = Math.min(lane * LANE, Math.max(scroller.scrollTop, (lane + 1 - LANES_IN_SIGHT) * LANE));
      // A link or Back brings its own times.
      if (!changed("time") && (end < from || start > to)) Object.assign(view, looking(start - (to - from) / 4, to - from));
    }
    enable(find("#reset"), view.time !== "");
    if (changed("compilation", "time", "filter", "failed")) paint();
  });
  showLegend();
  find("#timeline").hidden = !lanes.length;
}
