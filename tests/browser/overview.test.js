// The table, the timeline and the URL.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { beside, choose, example, folder, graphShown, inSight, isojit, isPainted, log, reportOfLlvm, texts, visit, write } from "./support.js";

/** Writes NAME.html, of tasks that take turns on so many isolates, each for 90 of 100 microseconds. */
function reportOfMany(file, count, isolates, name = (id) => `f${id}`) {
  const task = (id, at) => [name(id), { event: "started", at, isolate: id % isolates, pid: 1 }, { event: "success", at: at + 90, target_code_size: id }];
  log(`${file}.jsonl`, Array.from({ length: count }, (_, id) => task(id, Math.floor(id / isolates) * 100)));
  isojit("report", `${file}.jsonl`, "-o", `${file}.html`);
}

const names = (page) => page.locator("#table td.name").allInnerTexts();

/** Moves the mouse to a text on the canvas. */
async function pointAt(page, wanted) {
  await isPainted(page, wanted);
  const [{ x, y }, canvas] = [await page.evaluate((text) => painted.texts.find((each) => each.text === text), wanted), await page.locator("canvas").boundingBox()];
  await page.mouse.move(canvas.x + x + 5, canvas.y + y - 4);
}

async function clickBar(page, name) {
  await pointAt(page, name);
  await page.mouse.down();
  await page.mouse.up();
}

test("the view is in the URL, for reload, links and Back", async () => {
  isojit("compile", "--report", "a.html", example("primes.clif"));
  write("small.ll", "define i64 @f(i64 %a) {\n%b = add i64 %a, 0\nret i64 %b\n}");
  write("other.ll", "define void @g() { ret void }");
  reportOfLlvm("b", "dumps", "small.ll", "other.ll");
  for (const [file, name, found] of [["a.html", "%is_prime", "brif"], ["b.html", "small.ll", "ret"]]) {
    await visit(file, async (page) => {
      const state = async () => [await graphShown(page), await page.innerText("h2"), await names(page), await page.inputValue(".phases"), await page.innerText(".matches"), await texts(page)];
      const states = [await state()];
      for (const step of [() => page.getByRole("button", { name: "Name" }).click(), () => choose(page, name), () => page.click("#close"), () => page.click(".next")]) {
        const url = page.url();
        await step();
        // A compilation that is most of the run leaves nothing to zoom.
        if (page.url() !== url) states.push(await state());
      }
      assert.ok(states.length >= 4);
      await page.fill("#filter", name);
      await page.fill(".find", found);
      await page.waitForURL(/find=.*filter=/);
      const last = await state();
      assert.deepEqual(last[2], [name]);
      await page.reload();
      assert.deepEqual(await state(), last);
      for (const expected of states.slice(0, -1).reverse()) {
        await page.goBack();
        assert.deepEqual(await state(), expected);
      }
    });
  }
});

test("the table and the timeline follow each other", async () => {
  reportOfMany("follow", 2000, 2);
  await visit("follow.html", async (page) => {
    await page.getByRole("button", { name: "Id" }).click();
    await choose(page, "f7");
    await page.click("#close");
    await clickBar(page, "f8");
    assert.deepEqual([await page.innerText("h2"), await page.innerText(".chosen .name")], ["f8", "f8"]);
    await page.click("#later");
    await choose(page, "f390");
    await isPainted(page, "f390");
    await page.click("#earlier");
    await clickBar(page, "f393");
    assert.ok((await page.innerText(".chosen .name")) === "f393" && (await inSight(page, ".chosen")));
    await page.fill("#filter", "f392");
    assert.deepEqual(await page.evaluate(() => painted.boxes.filter((box) => box.height === 18 && box.alpha === 1 && box.width > 9).length), 1);
    await clickBar(page, "f391");
    assert.deepEqual([await page.inputValue("#filter"), await page.innerText(".chosen .name")], ["", "f391"]);
  });
});

test("the wheel zooms, sideways it pans, and a button resets", async () => {
  reportOfMany("wheel", 20, 1);
  await visit("wheel.html", async (page) => {
    const times = () => new URLSearchParams(new URL(page.url()).hash.slice(1)).get("time").split("-").map(Number);
    await pointAt(page, "f9");
    const whole = await texts(page);
    await page.mouse.wheel(0, -100);
    await page.waitForURL(/time=/);
    const [[from, to], url] = [times(), page.url()];
    await page.mouse.wheel(50, 0);
    await page.waitForURL((now) => now.href !== url);
    assert.ok(times()[0] > from && Math.abs(times()[1] - times()[0] - (to - from)) <= 1, `${times()} after ${from}-${to}`);
    await page.click("#reset");
    assert.deepEqual(await texts(page), whole);
  });
});

test("16 lanes are all in sight, and more scroll", async () => {
  reportOfMany("sixteen", 32, 16);
  await visit("sixteen.html", async (page) => {
    await clickBar(page, "f31");
    assert.equal(await page.innerText("h2"), "f31");
    assert.deepEqual((await texts(page)).filter((text) => /isolate/.test(text)), Array.from({ length: 16 }, (_, n) => `isolate ${n}`));
  });
  reportOfMany("thousand", 1000, 1000);
  await visit("thousand.html", async (page) => {
    await pointAt(page, "isolate 3");
    await page.mouse.wheel(0, 1e5);
    await clickBar(page, "f999");
    assert.equal(await page.innerText("h2"), "f999");
    await choose(page, "f801");
    await isPainted(page, "isolate 801");
  });
});

test("names are whole and in natural order, and the keyboard keeps its place", async () => {
  const name = (id) => `${"a_long_name_".repeat(8)}${300 - id}`;
  reportOfMany("keys", 300, 1, name);
  await visit("keys.html", async (page) => {
    const focused = () => page.evaluate(() => document.activeElement.innerText);
    await page.getByRole("button", { name: "Name" }).focus();
    await page.keyboard.press("Enter");
    assert.equal(await focused(), "Name");
    assert.deepEqual(await names(page), Array.from({ length: 200 }, (_, n) => name(299 - n)));
    assert.ok(await page.locator("td.name").first().evaluate((cell) => cell.scrollWidth <= cell.clientWidth));
    await choose(page, name(100));
    await page.keyboard.press("ArrowDown");
    assert.deepEqual([await page.innerText("h2"), (await focused()).includes(name(99)), await inSight(page, ".chosen")], [name(99), true, true]);
    await page.keyboard.press("Home");
    assert.equal(await page.innerText("h2"), name(299));
    assert.equal(await page.locator("#table tr[tabindex='0']").count(), 1);
  });
});

test("hosts of a cache, a pool and a cluster share one report", async (t) => {
  const serve = async (...words) => {
    const server = spawn(beside("isojitd"), [...words, "--isolates", "1", "--", process.env.ISOJIT], { cwd: folder });
    t.after(() => server.kill() && once(server, "exit"));
    return (await once(createInterface(server.stderr), "line"))[0];
  };
  await serve("pool", "--socket", "pool");
  const [address] = (await serve("worker", "--listen", "127.0.0.1:0")).match(/127.0.0.1:\d+/);
  const hosts = [["--cache", "cache"], ["--cache", "cache"], ["--pool", "pool"], ["--pool", "pool"], ["--remote", `http://${address}`]];
  hosts.forEach((flags, host) => assert.equal(isojit("compile", ...flags, "--events", `host${host}`, example("fib.clif")).status, 0));
  isojit("report", ...hosts.map((_, host) => `host${host}`), "-o", "hosts.html");
  await visit("hosts.html", async (page) => {
    assert.match(await page.innerText("#summary"), /5\s+hosts[^]*2\s+cached\s+4\s+in a pool\s+2\s+in a cluster[^]*0\s+restarts/);
    const lanes = await page.evaluate(() => painted.texts.filter(({ x }) => x === 0).map(({ text }) => text.replace(/^\S+ | \d+$/g, "")));
    assert.deepEqual(lanes.sort(), ["cache", "cluster", "isolate", "pool pid"]);
    await page.fill("#filter", "cached");
    await choose(page, "%fib");
    assert.match(await page.innerText("#detail"), /%fib\s+id \d+ · tier 2 · success · cached · .* · host \S+:\d+/);
    await page.fill("#filter", await page.locator("td.host").first().innerText());
    assert.equal(await page.innerText("#count"), "2 of 10");
  });
});

test("100,000 compilations sort and filter, a page at a time", async () => {
  reportOfMany("d", 100_000, 4);
  await visit("d.html", async (page) => {
    await page.getByRole("button", { name: "Bytes" }).click();
    assert.equal(await page.locator("#table tbody tr").count(), 200);
    assert.match(await page.locator("#table tbody tr").first().innerText(), /f99999/);
    await page.fill("#filter", "f4242");
    assert.equal(await page.innerText("#count"), "11 of 100,000");
  });
});
