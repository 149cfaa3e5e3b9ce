// Finding one compilation among many: marks, links, Back and the filter.
import assert from "node:assert/strict";
import { test } from "node:test";
import { choose, example, graphShown, inSight, isojit, isPainted, log, texts, visit } from "./support.js";

const [BAD, SOFT] = ["#d92d20", "#e5a50a"];

const started = (at, isolate = 0, event = "started") => ({ event, at, isolate, pid: 1 });
const succeeds = (name, at, isolate = 0) => [name, started(at, isolate), { event: "success", at: at + 90 }];
const fails = (name, at, kind) => [name, started(at), { event: "failure", at: at + 1, kind, reason: "no" }];
const many = (count, isolates = 1) => Array.from({ length: count }, (_, id) => succeeds(`f${"abcdefghij"[id % 10]}${id}x`, id * 100, id % isolates));

function reportOf(name, tasks) {
  log(`${name}.jsonl`, tasks);
  assert.equal(isojit("report", `${name}.jsonl`, "-o", `${name}.html`).status, 0);
  return `${name}.html`;
}

const marks = (page, wanted) => page.evaluate((colour) => painted.boxes.filter((box) => box.colour === colour && box.alpha === 1), wanted);

async function click(page, { x, y, width, height }) {
  const canvas = await page.locator("canvas").boundingBox();
  await page.mouse.click(canvas.x + x + width / 2, canvas.y + y + height / 2);
}

async function pan(page, times) {
  for (let count = 0; count < times; count++) await page.locator("canvas").press("ArrowRight");
}

test("a failure's mark is drawn and hit, however near a bailout is", async () => {
  // A pixel is about 800 microseconds.
  const tasks = [fails("beside", 100_000, "bailout"), fails("near", 103_000, "crashed"), fails("under", 500_000, "bailout"), fails("over", 500_010, "crashed"), succeeds("last", 1e6)];
  await visit(reportOf("marks", tasks), async (page) => {
    const [[near, over], [beside]] = [await marks(page, BAD), await marks(page, SOFT)];
    for (const [mark, name] of [[over, "over"], [beside, "beside"], [near, "near"]]) {
      await click(page, mark);
      assert.equal(await page.innerText("h2"), name);
    }
  });
});

test("a link to a phase shows its graph, and one for another report says so", async () => {
  isojit("compile", "--report", "links.html", example("primes.clif"));
  await visit("links.html", async (page) => {
    await choose(page, "%is_prime");
    await page.click(".next");
    await page.reload();
    await graphShown(page);
    const { y } = await page.locator(".graph").boundingBox();
    assert.ok(y > 0 && y < page.viewportSize().height - 200, `the graph begins at ${y}`);
    await page.goto(page.url().replace(/compilation=\w+/, "compilation=other"));
    assert.deepEqual([await page.innerText("h2"), await page.locator(".chosen").count()], ["Not in this report", 0]);
    await choose(page, "%is_prime");
    assert.equal(await page.innerText("h2"), "%is_prime");
  });
});

test("Back brings back the times, and the row before an arrow key", async () => {
  await visit(reportOf("back", many(100)), async (page) => {
    await choose(page, "fh7x");
    await page.click("#close");
    await pan(page, 16);
    const panned = await texts(page);
    assert.ok(panned.includes("fb11x") && !panned.includes("fh7x"), String(panned));
    await choose(page, "fb11x");
    await page.keyboard.press("ArrowDown");
    await page.goBack();
    assert.equal(await page.innerText("h2"), "fb11x");
    await page.goBack();
    assert.deepEqual([await page.innerText("h2"), await texts(page)], ["fh7x", panned]);
  });
});

test("choosing the chosen row again shows it in the other view, after a sort, a filter or a pan", async () => {
  await visit(reportOf("again", many(600)), async (page) => {
    await page.fill("#filter", "fa450x");
    await choose(page, "fa450x");
    await page.click("#close");
    const middle = async () => (await page.evaluate(() => painted.texts.find(({ text }) => text === "fa450x")));
    for (const lose of [() => page.fill("#filter", ""), () => page.getByRole("button", { name: "Id" }).click(), () => page.fill("#filter", "fb")]) {
      await lose();
      assert.equal(await page.locator(".chosen").count(), 0);
      await click(page, { ...(await middle()), width: 10, height: -8 });
      assert.ok((await page.innerText(".chosen .name")) === "fa450x" && (await inSight(page, ".chosen")));
    }
    await pan(page, 20);
    assert.ok(!(await texts(page)).includes("fa450x"));
    await choose(page, "fa450x");
    await isPainted(page, "fa450x");
  });
});

test("zooming to a retried failure shows both attempts, also in other lanes", async () => {
  const failure = (at, attempt) => ({ event: "failure", at, attempt, kind: "crashed", reason: "no" });
  const retried = ["twice", started(2000, 25), failure(2400, 1), { ...started(5000, 30, "retry"), attempt: 2 }, failure(5400, 2)];
  await visit(reportOf("retried", [...many(80, 40), retried]), async (page) => {
    assert.match(await page.innerText("#summary"), /2\s+failures\s+1\s+retry\s/);
    await page.locator("#lanes").evaluate((lanes) => (lanes.scrollTop = 0));
    await isPainted(page, "isolate 0");
    await page.click("#close");
    await isPainted(page, "isolate 30");
    const [[first, second], { width }] = [await marks(page, BAD), await page.locator("canvas").boundingBox()];
    assert.ok(first.x < width / 4 && second.x + second.width > (width * 3) / 4 && second.x + second.width < width);
  });
});

test("the filter takes an id and the word failure, and says when nothing matches", async () => {
  await visit(reportOf("filter", [succeeds("a", 0), fails("b", 100, "bailout"), fails("c", 200, "timed_out")]), async (page) => {
    for (const [filter, names] of [["1", ["b"]], ["failure", ["c"]], ["unheard", []]]) {
      await page.fill("#filter", filter);
      assert.deepEqual([await page.locator("td.name").allInnerTexts(), await page.isVisible("#nothing")], [names, !names.length]);
    }
    await page.click("#passes");
    assert.match(await page.innerText("#detail .why"), /^Nothing matches/);
  });
});

test("on a narrow screen the table and the compilation each have the whole width", async () => {
  await visit(reportOf("narrow", many(30)), async (page) => {
    await page.setViewportSize({ width: 400, height: 800 });
    const widths = await Promise.all(["#list", "#detail"].map(async (part) => (await page.locator(part).boundingBox()).width));
    assert.deepEqual([...widths, await page.evaluate(() => document.documentElement.scrollWidth)], [400, 400, 400]);
  });
});
