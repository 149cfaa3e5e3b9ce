#pragma once

#include "../shared/shape.h"
#include "../statistics.h"

// Makes the shape of an expression that is about to be evaluated in `context`. That lasts until the
// next call. It gives `RUNS_AS_CODE`, or the reason why the expression has no shape.
Fate describe(ExprState *state, ExprContext *context, Shape *shape);
