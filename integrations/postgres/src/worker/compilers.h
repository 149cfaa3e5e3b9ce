// The worker's pool of isolates, and its one client of that pool.
#pragma once

#include "../shared/board.h"
// The others need that one first.
#include <isojit.h>

// Starts the pool, or replaces it if its settings have changed. No task may be under way.
void start_pool(void);
void stop_compilers(void);

// Whether a task with these terms can be submitted while others are under way.
bool can_join(const Terms *terms);

// Unless `can_join` holds, no task may be under way. On failure it gives null, and the reason.
isojit_ticket *submit_shape(const Shape *shape, const Terms *terms, const char **trouble);

int compiler_count(void);
// What to wait on, or `PGINVALID_SOCKET`.
int compilers_descriptor(void);
void hear_compilers(void);

// Gives the pool's status to the backends that have asked for it.
void publish_status(void);
