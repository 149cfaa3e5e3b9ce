"""A host and a compiler, as written against isojit 0.2. It writes into the current directory."""

import asyncio
import os

import isojit


def compile(job):
    job.phase("parse")
    job.attach("input", lambda: job.request)
    job.log("retrying")
    job.dump("parsed", lambda: [isojit.Node("Const", [], {"value": "1"})])
    graph = isojit.Graph(1, lambda form: [form])
    job.tier_finished("frontend", graph)
    job.check_cancelled()
    if job.name == "crash":
        os.abort()
    if job.name == "odd":
        raise isojit.Bailout("unsupported", permanent=True)
    job.warn("unused")
    return isojit.Result(job.query(1, job.request), graph, {"target_code_size": 4}, lambda: ["call"])


def upper(kind, question):
    return question.upper()


def main():
    heard = []

    def listen(event):
        if event.kind == "success" and not event.cached:
            heard.extend([event.name, *event.node_types(qualified=True), *event.infopoints()])
            assert event.figures["target_code_size"] == 4 and event.node_count == 1

    async def awaited(ticket):
        return await ticket

    cache = isojit.Cache("cache", size=1 << 20, build_name="1", salt=b"s", check_hits=False)
    options = {"cache": cache, "listeners": [listen], "diagnostics": "bundles", "deadline": 120}
    with isojit.Client("client:compile", **options) as client:
        assert client.compile(b"code", name="add", query=upper, tier=2, priority=1) == b"CODE"
        ticket = client.submit(b"code", name="add", query=upper, tier=2)
        assert asyncio.run(awaited(ticket)) == b"CODE" and not ticket.cancel(kill=True)
        summary = ticket.summary()
        assert summary.cached and list(summary.warnings) == ["unused"]
        assert heard == ["add", "qualified", "call"] and client.stats()["cache_hits"] == 1
        declined = client.submit(b"", name="odd", cache="off").exception()
        assert isinstance(declined, isojit.Bailout) and declined.permanent
        crashed = client.submit(b"", name="crash").exception()
        assert isinstance(crashed, isojit.Crashed) and isinstance(crashed, isojit.CompileFailed)
        assert (crashed.kind, crashed.name, crashed.phase) == ("crashed", "crash", "parse")
    assert isojit.replay(crashed.bundle, "client:compile").outcome == "same_failure"
    assert cache.usage().entries == 1 and cache.verify() == {} and cache.clear().bytes > 0
    with isojit.Pool("client:compile", isolates=1) as pool, isojit.Client(pool=pool) as client:
        assert client.compile(b"lent", query=upper) == b"LENT" and pool.status()["capacity"] == 1


if __name__ == "__main__":
    main()
