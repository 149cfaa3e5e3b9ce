// The report in headless Chromium. ISOJIT names the program, and CHROMIUM the browser if it is not on PATH.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const folder = mkdtempSync(join(tmpdir(), "report-"));
const example = (name) => new URL(`../../examples/${name}`, import.meta.url).pathname;
const isojit = (...words) => spawnSync(process.env.ISOJIT, words, { cwd: folder, encoding: "utf8" });
const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

async function visit(file, use) {
  const [page, url, trouble] = [await browser.newPage(), pathToFileURL(join(folder, file)).href, []];
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("request", (request) => request.url() !== url && trouble.push(request.url()));
  await page.goto(url, { timeout: 120_000 });
  await use(page);
  assert.deepEqual(trouble, []);
  await page.close();
}

function log(file, count, name, ending) {
  const lines = Array.from({ length: count }, (_, id) =>
    [{ event: "queued" }, { event: "started", isolate: id % 4, pid: 1 }, ending(id)]
      .map((line, step) => JSON.stringify({ id, name: name(id), tier: 1, attempt: 1, ecid: "x", time_ns: 1e15 + id * 1e5 + step * 4e4, ...line }))
      .join("\n"));
  writeFileSync(join(folder, file), lines.join("\n") + "\n");
}

test("filters, opens a compilation and steps through its phases", async () => {
  assert.equal(isojit("run", "--tier", "auto", "--report", "a.html", example("primes.clif")).status, 0);
  await visit("a.html", async (page) => {
    await page.fill("#filter", "is_prime");
    assert.equal(await page.locator("#table tbody tr").count(), 2);
    await page.getByRole("button", { name: "Tier" }).click();
    await page.locator("#table tbody tr").first().click();
    assert.match(await page.innerText("#detail"), /%is_prime\s+id \d+ · tier 2 · success/);
    await page.getByText("%divides").last().waitFor();
    assert.equal(await page.locator("svg .added").count(), 0);
    await page.click(".next");
    assert.match(await page.locator("svg .added").allTextContents().then(String), /urem/);
    assert.match(await page.locator("svg .removed").allTextContents().then(String), /call/);
    while (await page.isEnabled(".next")) await page.click(".next");
    assert.equal(await page.inputValue(".steps select"), "after egraph");
    for (const part of ["block", "control", "data"]) assert.ok(await page.locator(`svg .${part}`).count());
  });
});

test("says which compilations were cached", async () => {
  isojit("run", "--cache", "cache", example("fib.clif"));
  assert.equal(isojit("run", "--cache", "cache", "--report", "e.html", example("fib.clif"), example("primes.clif")).status, 0);
  await visit("e.html", async (page) => {
    await page.fill("#filter", "cached");
    assert.equal(await page.locator("#table tbody tr").count(), 2);
    await page.locator("#table tbody tr").first().click();
    assert.match(await page.innerText("#detail"), /%fib.*\s+id \d+ · tier 2 · success · cached/);
  });
});

test("shows a bundle by itself", async () => {
  isojit("run", "--diagnostics", "bundles", "--crash-at", "%fib:segv", example("fib.clif"));
  assert.equal(isojit("report", "bundles", "-o", "b.html").status, 0);
  await visit("b.html", async (page) => assert.match(await page.innerText("#detail"), /%fib[^]*SIGSEGV[^]*after verify/));
});

test("names and reasons stay text", async () => {
  const hostile = "</script><img src=x onerror=console.error(1)><!-- /*SCRIPT*/";
  const expansion = [null, 0].map((parent) => ({ parent, position: 0, name: hostile }));
  log("c.jsonl", 1, () => hostile, () => ({ event: "failure", kind: hostile, reason: hostile, stack_trace: hostile, expansion }));
  const graph = { classes: [], nodes: [{ id: 0, properties: { label: hostile } }] };
  const dump = [{ "@event": ":begin", "@ecid": "x" }, { "@event": "graph", "@id": { path: [0, 0] }, "@data": { name: hostile, graph } }];
  writeFileSync(join(folder, "c.json"), dump.map((line) => JSON.stringify(line)).join("\n"));
  isojit("report", "c.jsonl", "c.json", "-o", "c.html");
  await visit("c.html", async (page) => {
    assert.equal(await page.textContent("h2"), hostile);
    assert.equal(await page.textContent("svg g title"), hostile);
    assert.equal(await page.locator("img").count(), 0);
  });
});

test("100,000 compilations sort and filter, a page at a time", async () => {
  log("d.jsonl", 100_000, (id) => `f${id}`, (id) => ({ event: "success", target_code_size: id }));
  isojit("report", "d.jsonl", "-o", "d.html");
  await visit("d.html", async (page) => {
    await page.getByRole("button", { name: "Bytes" }).click();
    assert.equal(await page.locator("#table tbody tr").count(), 200);
    assert.match(await page.locator("#table tbody tr").first().innerText(), /f99999/);
    await page.fill("#filter", "f4242");
    assert.equal(await page.innerText("#count"), "11 of 100,000");
  });
});
