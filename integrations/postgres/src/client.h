// A backend's client of the pool. It starts at the first task, and lasts as long as the backend.
#pragma once

#include <isojit.h>
#include <stdatomic.h>

// Submits it with the session's limits. `trouble` gets the text of an error.
isojit_status submit_task(isojit_task *task, uint32_t tier, isojit_ticket **ticket,
                          const char **trouble);

// Returns when a task may have resolved, or after the time unless that is -1. It acts on
// interrupts.
void wait_for_any_task(long milliseconds);

extern _Atomic uint64_t isojit_tasks_resolved;

// It changes when a task resolves.
static inline uint64_t tasks_resolved(void) {
    // Acquire, so that the ticket is then seen resolved.
    return atomic_load_explicit(&isojit_tasks_resolved, memory_order_acquire);
}
