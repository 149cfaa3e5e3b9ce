// The report's data, as model.rs writes it, and the helpers that every view uses. Users' text only
// ever becomes text nodes.

/**
 * @typedef {{parent: number | null, position: number, class: string | null, name: string, receiver: string | null}} Expansion
 * @typedef {[name: string, time: number, keys: Record<string, unknown>, attempt: number]} LogEvent
 * @typedef {{isolate: number | null, pid: number | null, via: string | null, start: number, end: number, front: number,
 *   back: number, dump: number, outcome: string, passes: [name: number, time: number, runs: number][]}} Attempt
 * @typedef {{scope: string, title: string, size: number, retry: boolean, body: number | null}} Graph
 * @typedef {{labels: string[], homes: (number | null)[], blocks: [id: number, successors: number[]][],
 *   drawing: {floating: boolean[], edges: [from: number, to: number, isControl: boolean][]} | null}} GraphBody
 * @typedef {{id: number, client: number, name: string, tier: number | null, events: LogEvent[],
 *   attempts: Attempt[], graphs?: Graph[], bundle?: [folder: string, log: string]}} Compilation
 * @typedef {{ecid: string, host: [name: string, pid: number] | null, dumped: boolean}} Client
 * @typedef {{compilation: Compilation, key: string, host: string, via: string, time: number | null, dump: number,
 *   nodes: number | null, size: number | null, outcome: string, cached: boolean, failed: boolean, words: string}} Row
 */

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {{compilations: Compilation[], clients: Client[], passes: string[], bodies: string[], notes: string[], undumped: string | null, began: number}} */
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

/** @param {number} count @param {string} one @param {string} many */
const counted = (count, one, many = `${one}s`) => [showCount(count), count === 1 ? one : many];

/** @param {number} nanoseconds */
function showTime(nanoseconds) {
  if (nanoseconds < 1e5) return `${(nanoseconds / 1e3).toFixed(1)} µs`;
  return nanoseconds < 1e9 ? `${(nanoseconds / 1e6).toFixed(2)} ms` : `${(nanoseconds / 1e9).toFixed(2)} s`;
}

/** Numbers within names count as numbers: f9 comes before f10. */
const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** @template T @param {T[]} items @param {(item: T) => number} amount */
const total = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);

/** @template K, T @param {Iterable<T>} items @param {(item: T) => K} keyOf */
function grouped(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** A button that is disabled for real would lose the focus. @param {HTMLElement} button @param {boolean} enabled */
const enable = (button, enabled) => (button.ariaDisabled = String(!enabled));

/** @param {Client} client */
const hostOf = ({ host, ecid }) => host?.join(":") ?? ecid;

/** @param {string} outcome */
const severity = (outcome) => (outcome === "success" ? "" : /^(bailout|cancelled|dequeued|unfinished|no log)$/.test(outcome) ? "soft" : "bad");

/** @param {Compilation} compilation @returns {Row} */
function rowOf(compilation) {
  const { events, attempts, bundle } = compilation;
  /** @param {string} key */
  const number = (key) => /** @type {number[]} */ (events.map((event) => event[2][key]).filter((value) => typeof value === "number")).at(-1) ?? null;
  const unstarted = events.some(([name]) => name === "dequeued") ? "dequeued" : events.length ? "unfinished" : bundle ? "failed" : "no log";
  const outcome = attempts.map((attempt) => attempt.outcome).join(" → ") || unstarted;
  const [client, via] = [report.clients[compilation.client], attempts.at(-1)?.via ?? ""];
  const [cached, host, dump] = [via === "cache", hostOf(client), total(attempts, (attempt) => attempt.dump)];
  const hasFailure = outcome.split(" → ").some((each) => severity(each) === "bad");
  const where = [cached ? "cached" : via, report.clients.length > 1 ? host : ""];
  return {
    compilation,
    key: `${client.ecid}.${compilation.id}`,
    host,
    via,
    cached,
    time: attempts.length ? total(attempts, (attempt) => attempt.end - attempt.start) - dump : null,
    dump,
    nodes: number("node_count") ?? compilation.graphs?.at(-1)?.size ?? null,
    size: number("target_code_size"),
    outcome,
    failed: bundle !== undefined || events.some(([name]) => name === "failure"),
    words: [compilation.name, outcome, hasFailure ? "failure" : "", ...where, ...events.map((event) => event[2].reason ?? "")].join(" ").toLowerCase(),
  };
}

const rows = report.compilations.map(rowOf);
