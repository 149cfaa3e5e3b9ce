// Making reports, and opening them in headless Chromium. ISOJIT names the program, which has the tests'
// `record` beside it. ISOJIT_LLVM names the folder that .ci/llvm builds, and CHROMIUM the browser if it is not on PATH.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const folder = mkdtempSync(join(tmpdir(), "report-"));
export const example = (name) => new URL(`../../examples/${name}`, import.meta.url).pathname;
export const llvm = (name) => join(process.env.ISOJIT_LLVM, name);
export const beside = (name) => join(dirname(process.env.ISOJIT), name);
export const write = (name, text) => writeFileSync(join(folder, name), text);
export const isojit = (...words) => spawnSync(process.env.ISOJIT, words, { cwd: folder, encoding: "utf8" });

/** Compiles modules with LLVM, and writes NAME.html. `mode` is "dumps" or "bundles". */
export function reportOfLlvm(name, mode, ...modules) {
  execFileSync(beside("record"), [name, mode, llvm("isojit-llvm"), ...modules], { cwd: folder });
  assert.equal(isojit("report", name, "-o", `${name}.html`).status, 0);
}

/** A function of so many multiplications, half of them by one. */
export function chain(name, length) {
  const body = Array.from({ length }, (_, n) => `v${n + 3} = imul v${n + 2}, v${n % 2}`);
  body.splice(length / 2, 0, "jump block1\nblock1:");
  return `function %${name}(i64, i64) -> i64 {\nblock0(v0: i64, v2: i64):\nv1 = iconst.i64 1\n${body.join("\n")}\nreturn v${length + 2}\n}\n`;
}

/** Writes a log. Each task is a list of its events, whose `at` is in microseconds. */
export function log(file, tasks) {
  const line = (id, name, { at, ...keys }) => JSON.stringify({ id, name, tier: 1, attempt: 1, ecid: "x", time_ns: 1e15 + at * 1e3, ...keys });
  write(file, tasks.map(([name, ...events], id) => events.map((event) => `${line(id, name, event)}\n`).join("")).join(""));
}

const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** Keeps what the canvas's latest painting wrote and filled in `painted`. */
function watchCanvas() {
  const pen = CanvasRenderingContext2D.prototype;
  const { scale, fillText, fillRect } = pen;
  pen.scale = function (...given) {
    window.painted = { texts: [], boxes: [] };
    scale.apply(this, given);
  };
  pen.fillText = function (text, x, y) {
    window.painted.texts.push({ text, x, y });
    fillText.call(this, text, x, y);
  };
  pen.fillRect = function (x, y, width, height) {
    window.painted.boxes.push({ colour: this.fillStyle, alpha: this.globalAlpha, x, y, width, height });
    fillRect.call(this, x, y, width, height);
  };
}

export async function visit(file, use) {
  const [page, url, trouble] = [await browser.newPage(), pathToFileURL(join(folder, file)).href, []];
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("request", (request) => !request.url().startsWith(url) && trouble.push(request.url()));
  await page.addInitScript(watchCanvas);
  await page.goto(url, { timeout: 120_000 });
  await use(page);
  assert.deepEqual(trouble, []);
  await page.close();
}

/** Waits until the chosen graph is shown, and gives its counts. */
export async function graphShown(page) {
  await page.waitForSelector(".graph[aria-busy=false]");
  return page.innerText(".changes");
}

export const choose = (page, name) => page.locator("#table td.name").getByText(name, { exact: true }).first().click();
export const texts = (page) => page.evaluate(() => painted.texts.map(({ text }) => text));
export const isPainted = (page, wanted) => page.waitForFunction((text) => painted.texts.some((each) => each.text === text), wanted);
export const inSight = (page, selector) => page.evaluate((it) => {
  const { x, y, height } = document.querySelector(it).getBoundingClientRect();
  return document.querySelector(it).contains(document.elementFromPoint(x + 5, y + height / 2));
}, selector);
