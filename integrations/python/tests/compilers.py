"""The compilers that the tests run in isolates."""

import ctypes
import os
import sys
import threading
import time

import isojit

kept = []


def scripted(job):
    """Does what the request's first word says."""
    step, _, rest = job.request.partition(b" ")
    job.phase("only")
    job.attach("input.txt", lambda: job.request)
    job.log("about to " + step.decode())
    job.dump("before", lambda: [isojit.Node("Const", [], {"value": "7"}), isojit.Node("Neg", [0])])

    def node_types(form):
        if step == b"bad-supplier":
            raise KeyError("no such node")
        yield "test.Add" if form == "qualified" else "Add"
        if step == b"lazy-query":
            yield job.query(2, b"lazily").decode()

    graph = isojit.Graph(2, node_types)
    job.tier_finished("frontend", graph)
    match step:
        case b"raise":
            raise ValueError("out of registers \udc80")
        case b"exit":
            sys.exit(3)
        case b"bail":
            raise isojit.Bailout("too large", permanent=True)
        case b"segfault":
            ctypes.string_at(0)
        case b"hang":
            time.sleep(1e6)
        case b"spin":
            while True:
                job.check_cancelled()
        case b"allocate":
            kept.append(b"x" * (400 << 20))
            time.sleep(1e6)
        case b"query":
            rest = job.query(1, rest)
        case b"inputs":
            rest = b",".join(job.inputs)
        case b"print":
            print(rest.decode())
        case b"pid":
            rest = b"%d" % os.getpid()
        case b"where":
            rest = repr((sys.executable, sys.path, job.setup, job.tier, os.getenv("MARK"))).encode()
        case b"read":
            with open(rest, "rb") as file:
                rest = file.read()
        case b"keep":
            kept.append(job)
        case b"use-kept":
            kept[-1].phase("late")
        case b"from-a-thread":
            errors = []
            threading.excepthook = lambda raised: errors.append(raised.exc_value)
            thread = threading.Thread(target=job.phase, args=["elsewhere"])
            thread.start()
            thread.join()
            raise errors[0]
        case b"text":
            return "not bytes"
    job.warn("look")
    return isojit.Result(rest, graph, {"target_code_size": len(rest)}, lambda: ["call"])


class Counting:
    identity = "counting 1"

    def __init__(self, setup):
        self.count = int(setup)

    def __call__(self, job):
        self.count += 1
        return b"%d" % self.count
