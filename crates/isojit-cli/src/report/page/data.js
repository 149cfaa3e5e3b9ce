// The report's data, as model.rs writes it, and the helpers that every view uses. Users' text only
// ever becomes text nodes.

/**
 * @typedef {{parent: number | null, position: number, class: string | null, name: string, receiver: string | null}} Expansion
 * @typedef {[name: string, time: number, keys: Record<string, unknown>]} LogEvent
 * @typedef {{isolate: number | null, pid: number | null, start: number, middle: number | null, end: number, outcome: string}} Attempt
 * @typedef {[id: number, label: string, category: string | null, block: number | null]} GraphNode
 * @typedef {{scope: string, title: string, size: number, drawn: boolean, nodes: GraphNode[],
 *   edges: [from: number, to: number, isControl: boolean][], blocks: [id: number, successors: number[]][]}} Graph
 * @typedef {{id: number, client: number, name: string, tier: number | null, events: LogEvent[],
 *   attempts: Attempt[], graphs?: Graph[], bundle?: [folder: string, log: string]}} Compilation
 * @typedef {{compilation: Compilation, time: number | null, nodes: number | null, size: number | null,
 *   outcome: string, cached: boolean, failed: boolean, words: string}} Row
 */

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {{compilations: Compilation[], clients: string[], notes: string[], began: number}} */
const report = JSON.parse(find("#data").textContent ?? "");

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {number | null} count */
const showCount = (count) => count?.toLocaleString("en") ?? "";

/** @param {number} nanoseconds */
const showTime = (nanoseconds) => (nanoseconds < 1e9 ? `${(nanoseconds / 1e6).toFixed(2)} ms` : `${(nanoseconds / 1e9).toFixed(2)} s`);

/** @param {string} outcome */
const severity = (outcome) => (outcome === "success" ? "" : /^(bailout|cancelled|dequeued|unfinished|no log)$/.test(outcome) ? "soft" : "bad");

/** @param {Compilation} compilation @returns {Row} */
function rowOf(compilation) {
  const { events, attempts, bundle } = compilation;
  /** @param {string} key */
  const number = (key) => /** @type {number[]} */ (events.map((event) => event[2][key]).filter((value) => typeof value === "number")).at(-1) ?? null;
  const unstarted = events.some(([name]) => name === "dequeued") ? "dequeued" : events.length ? "unfinished" : bundle ? "failed" : "no log";
  const outcome = attempts.map((attempt) => attempt.outcome).join(" → ") || unstarted;
  const cached = events.some((event) => event[2].cached === true);
  return {
    compilation,
    cached,
    time: attempts.length ? attempts.reduce((sum, attempt) => sum + attempt.end - attempt.start, 0) : null,
    nodes: number("node_count") ?? compilation.graphs?.at(-1)?.size ?? null,
    size: number("target_code_size"),
    outcome,
    failed: bundle !== undefined || events.some(([name]) => name === "failure"),
    words: [compilation.name, outcome, cached ? "cached" : "", ...events.map((event) => event[2].reason ?? "")].join(" ").toLowerCase(),
  };
}

const rows = report.compilations.map(rowOf);
