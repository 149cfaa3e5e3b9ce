// Getting the code of a shape: from the backend's copies, from the store, or from the worker.
#pragma once

#include "../shared/shape.h"
#include "../statistics.h"

// With `RUNS_AS_CODE` it has set `code`, which lasts as long as `owner`. It never waits.
Fate look_up(const Shape *shape, MemoryContext owner, ExprStateEvalFunc *code);

// The same, but it has the shape compiled, and waits for that.
Fate wait_for_code(const Shape *shape, MemoryContext owner, ExprStateEvalFunc *code);

// Counts evaluations of a shape without code. It says whether to ask for it, or to look it up
// again.
bool is_worth_a_look(uint64 hash, uint32 evaluations);

// Asks for a compilation, unless one is under way.
void ask_for_code(const Shape *shape);
