// Telling `EXPLAIN ANALYZE` how many of a query's expressions ran as code.
#pragma once

#include "../versions.h"

// These do nothing for a query that is not instrumented.
void begin_tally(EState *query);
void tally_evaluated(EState *query);
void tally_as_code(EState *query);

void hook_into_explain(void);
