// The timeline. It is a canvas of what is in sight, so that 100,000 compilations and 1,000 lanes still draw at once.

const LANES_IN_SIGHT = 16;
const LANE = lanes.length > 6 ? 17 : 26;
const AXIS = 16;
/** The least width of an attempt that went wrong, so that it is never too thin to see. */
const MARK = 3;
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

/** The times to show, unless an attempt of `row` is in sight already. @param {Row} row @returns {Partial<View>} */
function panningTo({ compilation: { attempts } }) {
  const [from, to] = timesInSight();
  const isInSight = !attempts.length || attempts.some(({ start, end }) => end >= from && start <= to);
  return isInSight ? {} : looking(attempts[0].start - (to - from) / 4, to - from);
}

/** What matches the filter goes on top, above that bailouts, and above those failures. @param {Bar} bar */
const layerOf = ({ row, attempt }) => (matching.has(row) ? { "": 1, soft: 2, bad: 3 }[severity(attempt.outcome)] : 0);

/**
 * The bar that a click means. What went wrong is easier to hit than what did not.
 * @param {Bar[]} bars @param {number} time @param {number} pixel Its nanoseconds.
 */
function barAt(bars, time, pixel) {
  const near = bars.flatMap((bar) => {
    const { start, end, outcome } = bar.attempt;
    const drawnEnd = Math.max(end, start + (outcome === "success" ? 1 : MARK) * pixel);
    const [layer, distance] = [layerOf(bar), Math.max(0, start - time, time - drawnEnd)];
    return distance <= MARK * pixel ? [{ bar, layer, distance, offCentre: Math.abs((start + drawnEnd) / 2 - time) }] : [];
  });
  near.sort((a, b) => Math.min(b.layer, 2) - Math.min(a.layer, 2) || a.distance - b.distance || b.layer - a.layer || a.offCentre - b.offCentre);
  return near.at(0)?.bar;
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
    if (trouble) box(trouble, start, end, MARK);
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
  const layers = grouped(bars, layerOf);
  for (const layer of [0, 1, 2, 3]) {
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
    const lane = Math.round(scroller.scrollTop / LANE) + Math.floor((event.offsetY - AXIS) / LANE);
    return barAt(lanes[lane]?.[1] ?? [], timeAt(event), 1 / scale())?.row;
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
    if (row && dragged < 4) choose(row);
  };
  find("#reset").onclick = () => go({ time: "" });
  /** Scrolls to the lanes of the chosen row's attempts, or to its first if they do not all fit. */
  const showLanes = () => {
    const row = chosenRow();
    const own = lanes.flatMap(([, bars], lane) => (bars.some((bar) => bar.row === row) ? [lane] : []));
    if (own.length) scroller.scrollTop = Math.min(own[0] * LANE, Math.max(scroller.scrollTop, (Math.max(...own) + 1 - LANES_IN_SIGHT) * LANE));
  };
  find("#close").onclick = () => {
    const attempts = chosenRow()?.compilation.attempts ?? [];
    const length = (attempts.at(-1)?.end ?? 0) - attempts[0]?.start;
    // One attempt is shown with its neighbours. Two may lie far apart, and need the room themselves.
    const margin = attempts.length > 1 ? length / 10 : length;
    if (attempts.length) go(looking(attempts[0].start - margin, length + 2 * margin));
    showLanes();
  };
  scroller.onscroll = paint;
  new ResizeObserver(paint).observe(canvas);
  revealers.push(showLanes);
  watchers.push((changed) => {
    enable(find("#reset"), view.time !== "");
    if (changed("compilation", "time", "filter", "failed")) paint();
  });
  showLegend();
  find("#timeline").hidden = !lanes.length;
}
