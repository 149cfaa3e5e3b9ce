// One compilation: its failure, its times and its graphs.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { chain, choose, example, folder, graphShown, isojit, llvm, log, reportOfLlvm, visit, write } from "./support.js";

const milliseconds = (text) => parseFloat(text) * { µs: 1e-3, ms: 1, s: 1e3 }[text.split(/\s/)[1]];
const column = (page, table, place) => page.locator(`${table} td:nth-child(${place})`).allInnerTexts();

test("filters, opens a compilation and steps through its phases", async () => {
  assert.equal(isojit("run", "--tier", "auto", "--report", "a.html", example("primes.clif")).status, 0);
  await visit("a.html", async (page) => {
    await page.fill("#filter", "is_prime");
    assert.equal(await page.locator("#table tbody tr").count(), 2);
    await page.getByRole("button", { name: "Tier" }).click();
    await page.locator("#table tbody tr").first().click();
    assert.match(await page.innerText("#detail"), /%is_prime\s+id \d+ · tier 2 · success/);
    await page.getByText("%divides").last().waitFor();
    assert.match(await graphShown(page), /^\d+ nodes \(the first\)$/);
    assert.equal(await page.locator("svg .added").count(), 0);
    await page.click(".next");
    assert.match(await graphShown(page), /\+[1-9]\d* −[1-9]/);
    assert.match(await page.locator("svg .added").allTextContents().then(String), /urem/);
    assert.match(await page.locator("svg .removed").allTextContents().then(String), /call/);
    while (await page.isEnabled(".next")) await page.keyboard.press("Enter");
    assert.equal(await page.inputValue(".phases"), "after egraph");
    assert.equal(await page.evaluate(() => document.activeElement.className), "next");
    await graphShown(page);
    for (const part of ["block", "control", "data"]) assert.ok(await page.locator(`svg .${part}`).count());
  });
});

test("a crash has its backtrace, and its graphs are the retry's", async () => {
  isojit("run", "--diagnostics", "bundles", "--crash-at", "%fib:segv", "--report", "b.html", example("fib.clif"));
  await visit("b.html", async (page) => {
    assert.match(await page.innerText("#detail"), /SIGSEGV[^]*native backtrace[^]*Cranelift[^]*GRAPHS OF THE RETRY\s+The first attempt made no dumps/);
    await page.locator("#table tbody tr", { hasText: "success" }).click();
    assert.match(await page.innerText("#detail .why"), /--diagnostics, so only retries made dumps/);
  });
  assert.equal(isojit("report", "bundles", "-o", "alone.html").status, 0);
  await visit("alone.html", async (page) => assert.match(await page.innerText("#detail"), /%fib[^]*SIGSEGV[^]*after verify/));

  write("crash.ll", `{"isojit-llvm":1,"pipeline":"function(instcombine),trigger-crash-module"}\ndefine i64 @f(i64 %a) {\n%b = add i64 %a, 0\nret i64 %b\n}`);
  reportOfLlvm("crash", "bundles", "crash.ll");
  await visit("crash.html", async (page) => {
    assert.match(await page.innerText("#detail"), /SIGABRT in phase TriggerCrash[^]*llvm::PassManager<[^]*GRAPHS OF THE RETRY/);
    assert.equal(await graphShown(page), "1 node +1 −2");
    assert.equal(await page.inputValue(".phases"), "after InstCombinePass");
  });
});

test("the bundles of an earlier run stay out of this one", async () => {
  const run = (...flags) => isojit("compile", "--diagnostics", "both", ...flags, example("fib.clif"));
  run("--crash-at", "*:abort");
  run("--crash-at", "%fib:panic", "--events", "second.jsonl", "--report", "second.html");
  const outcomes = async (page) => {
    await page.check("#failed");
    return (await page.locator("#table tbody td.bad").allInnerTexts()).sort();
  };
  await visit("second.html", async (page) => {
    assert.deepEqual([await outcomes(page), await page.innerText("#count")], [["error → error"], "1 of 2"]);
    assert.doesNotMatch(await page.innerText("#detail"), /SIGABRT/);
  });
  isojit("report", "second.jsonl", "both", "-o", "both.html");
  await visit("both.html", async (page) => {
    assert.deepEqual([await outcomes(page), await page.innerText("#count")], [["error → error", "failed", "failed"], "3 of 4"]);
  });
});

test("times leave out the queue and dumps, and the back end ends with its event", async () => {
  const stage = (name, at, dump_ns) => ({ event: "tier_finished", stage: name, at, dump_ns });
  const started = { event: "started", at: 5e6, isolate: 0, waited_ns: 5e9 };
  log("times.jsonl", [["f", { event: "queued", at: 0 }, started, stage("frontend", 5.003e6, 2e6), stage("backend", 5.009e6, 6e6), { event: "success", at: 5.013e6, dump_ns: 6e6 }]]);
  isojit("report", "times.jsonl", "times.jsonl", "-o", "times.html");
  await visit("times.html", async (page) => {
    assert.deepEqual(await column(page, ".events", 1), ["", "+0.0 µs", "+1.00 ms", "+3.00 ms", "+7.00 ms"]);
    assert.match(await page.innerText("#detail"), /7.00 ms · and 6.00 ms for dumps[^]*waited\s5.00\ss/);
    assert.match(await page.innerText("#summary"), /0\s+retries[^]*7.00 ms\s+compiling\s+6.00 ms\s+dumping/);
    await page.click("#close");
    const widths = await page.evaluate(() => painted.boxes.filter((box) => box.height === 18).map((box) => box.width + 0.5));
    // All but dumps; dumps; the front end; the back end.
    assert.deepEqual(widths.map((width) => Math.round(width / widths[2])), [7, 6, 1, 2]);
  });
});

test("time by pass adds up, for one compilation and for the run", async () => {
  write("small.ll", "define i64 @f() { ret i64 1 }");
  reportOfLlvm("png", "dumps", llvm("png.ll"), "small.ll");
  assert.ok(readFileSync(join(folder, "png/events.jsonl")).length < 20_000);
  isojit("compile", "--report", "primes.html", example("primes.clif"));
  for (const [file, pass, all] of [["primes.html", "egraph", 3], ["png.html", "InstCombinePass", 2]]) {
    await visit(file, async (page) => {
      const more = page.getByRole("button", { name: /^All \d+ passes/ });
      if (await more.count()) await more.click();
      const [names, times] = [await column(page, ".passes", 1), (await column(page, ".passes", 2)).map(milliseconds)];
      assert.ok(names.includes(pass) && names.includes("codegen"), String(names));
      assert.deepEqual(times, times.toSorted((a, b) => b - a));
      const [sum, whole] = [times.reduce((a, b) => a + b), milliseconds(await page.innerText(".chosen td:nth-child(5)"))];
      assert.ok(sum > 0 && sum <= whole * 1.01 + 0.05, `${sum} of ${whole}`);
      await page.click("#passes");
      assert.equal(await page.locator(".passes tr", { hasText: "codegen" }).locator("td").nth(3).innerText(), String(all));
      const link = page.locator(".passes .link").first();
      const name = await link.innerText();
      await link.click();
      assert.equal(await page.innerText("h2"), name);
    });
  }
});

test("a large graph keeps its blocks, its changes and search", async () => {
  write("large.clif", chain("large", 20_000));
  isojit("compile", "--report", "large.html", "large.clif");
  const steps = Array.from({ length: 1500 }, (_, n) => `%v${n + 1} = mul i64 %v${n}, ${n % 2 ? 1 : `%v${n}`}`);
  write("large.ll", `{"isojit-llvm":1,"pipeline":"instsimplify"}\ndefine i64 @f(i64 %v0) {\nbr label %b\nb:\n${steps.join("\n")}\nret i64 %v1500\n}`);
  reportOfLlvm("llvm", "dumps", "large.ll");
  for (const [file, phase, late] of [["large.html", "after egraph", "v19999 ="], ["llvm.html", "after InstSimplifyPass", "%v1499 ="]]) {
    await visit(file, async (page) => {
      await graphShown(page);
      assert.equal(await page.locator(".listing .title").first().innerText(), "block0:  → block1");
      await page.fill(".find", "block1:");
      assert.equal(await page.innerText(".found"), "block1:  ← block0");
      await page.fill(".find", late);
      assert.deepEqual([(await page.innerText(".found")).includes(late), await page.innerText(".matches")], [true, "1 of 1"]);
      await page.fill(".find", "");
      await page.selectOption(".phases", phase);
      assert.match(await graphShown(page), /−[\d,]{3}/);
      await page.click(".change");
      assert.match(await page.innerText(".found"), /^[+−] /);
      assert.ok((await page.locator(".listing div div").count()) < 100);
    });
  }
});

test("a module's functions each have their own phases", async () => {
  write("two.ll", ["f", "g"].map((name) => `define i64 @${name}(i64 %a) {\n%${name} = add i64 %a, 0\nret i64 %${name}\n}\n`).join(""));
  reportOfLlvm("two", "dumps", "two.ll");
  await visit("two.html", async (page) => {
    await page.selectOption(".scopes", "two.ll › g");
    assert.equal(await graphShown(page), "2 nodes (the first)");
    await page.click(".next");
    await graphShown(page);
    assert.match(await page.locator("svg .removed").allTextContents().then(String), /%g = add/);
  });
});

test("the budget goes to failures, and then to the slowest", async () => {
  write("many.clif", ["fast", "slow", "broken", "middling"].map((name, n) => chain(name, 1000 + 2 * n)).join(""));
  isojit("compile", "--dump", "many", "--events", "real.jsonl", "--crash-at", "%broken:panic", "many.clif");
  // The same run, with times that do not depend on this machine.
  const lengths = { "%fast": 2e6, "%slow": 9e6, "%broken": 1e6, "%middling": 5e6 };
  const retime = (line) => JSON.stringify({ ...line, dump_ns: 0, time_ns: 1e15 + (/success|failure/.test(line.event) ? lengths[line.name] : 0) });
  write("many.jsonl", readFileSync(join(folder, "real.jsonl"), "utf8").trim().split("\n").map((line) => retime(JSON.parse(line))).join("\n"));
  isojit("report", "many", "many.jsonl", "-o", "all.html");
  const all = JSON.parse(readFileSync(join(folder, "all.html"), "utf8").match(/application\/json">(.*)<\/script>/)[1]);
  const wanted = new Set(all.compilations.filter(({ name }) => /slow|broken/.test(name)).flatMap(({ graphs }) => graphs.map(({ body }) => body)));
  const budget = [...wanted].reduce((sum, body) => sum + all.bodies[body].length, 0);
  assert.match(isojit("report", "many", "many.jsonl", "--graph-budget", String(budget), "-o", "some.html").stderr, /8 of 13 graphs are left out/);
  await visit("some.html", async (page) => {
    for (const name of Object.keys(lengths)) {
      await choose(page, name);
      await graphShown(page);
      assert.equal(/left out/.test(await page.innerText(".graph")), /fast|middling/.test(name), name);
    }
  });
});

test("it says why there is no trace or no graph", async () => {
  const [fib, primes] = [example("fib.clif"), example("primes.clif")];
  isojit("compile", "--crash-at", "%fib:bailout", "--dump-filter", "%is_prime", "--report", "filter.html", fib, primes);
  isojit("compile", "--crash-at", "%fib:exit", "--events", "plain.jsonl", fib);
  isojit("report", "plain.jsonl", "-o", "plain.html");
  isojit("compile", "--crash-at", "%fib:hang", "--deadline", "200ms", "--diagnostics", "late", "--report", "late.html", fib);
  isojit("run", "--cache", "cache", fib);
  isojit("run", "--cache", "cache", "--report", "cached.html", fib, primes);
  for (const [file, name, reason] of [
    ["filter.html", "%fib", /No trace. Nothing went wrong[^]*the dump filter left it out/],
    ["plain.html", "%fib", /No trace. The isolate ended without a fault[^]*No input has dumps/],
    ["late.html", "%fib", /It hit a limit, so there was no retry/],
    ["cached.html", "%fib", /It came from the cache/],
    ["cached.html", "%is_prime", /The run had --cache/],
  ]) {
    await visit(file, async (page) => {
      await choose(page, name);
      assert.match(String(await page.locator(".why").allInnerTexts()), reason);
    });
  }
});

test("names and reasons stay text", async () => {
  const hostile = "</script><img src=x onerror=console.error(1)><!-- /*SCRIPT*/";
  const expansion = [null, 0].map((parent) => ({ parent, position: 0, name: hostile }));
  const failure = { event: "failure", at: 2, kind: hostile, reason: hostile, stack_trace: hostile, expansion, phases: [[hostile, 1, 1]] };
  log("c.jsonl", [[hostile, { event: "queued", at: 0, host: hostile, host_pid: 1 }, { event: "started", at: 1, isolate: 0, via: hostile }, failure]]);
  const graph = { classes: [], nodes: [{ id: 0, properties: { label: hostile } }] };
  const dump = [{ "@event": ":begin", "@ecid": "x" }, { "@event": "graph", "@id": { path: [0, 0] }, "@data": { name: hostile, graph } }];
  write("c.json", dump.map((line) => JSON.stringify(line)).join("\n"));
  isojit("report", "c.jsonl", "c.json", "-o", "c.html");
  await visit("c.html", async (page) => {
    const [url, hash] = [page.url(), (...keys) => new URLSearchParams(Object.fromEntries(keys.map((key) => [key, hostile])))];
    await page.goto(`${url}#${hash("compilation")}`);
    assert.deepEqual([await page.innerText("h2"), await page.locator("img").count()], ["Not in this report", 0]);
    await page.goto(`${url}#${hash("graph", "find", "sort", "time")}`);
    for (const part of ["h2", "svg g title", ".passes td"]) assert.equal(await page.textContent(part), hostile);
    assert.equal(await page.locator("img").count(), 0);
  });
});
