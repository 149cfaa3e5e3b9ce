// What backends and the worker tell each other, in shared memory. Nobody takes a lock on it.
#pragma once

#include "shape.h"
// The others need that one first.
#include <datatype/timestamp.h>
#include <port/atomics.h>
#include <storage/latch.h>

// The settings that a session may have of its own.
typedef struct Terms {
    int timeout_ms;
    int memory_limit_kb;
    char bundle_directory[MAXPGPATH];
    char event_log_directory[MAXPGPATH];
} Terms;

// A backend's wish to have a shape compiled.
typedef struct Request {
    uint64 hash;
    // It is set once the shape's compilation has ended. It is null if nobody waits.
    Latch *waiter;
    Terms terms;
    int count;
    Instruction instructions[MOST_INSTRUCTIONS];
} Request;

enum { STATUS_BYTES = 48 << 10 };

typedef struct WorkerState {
    // Null while there is no worker.
    Latch *volatile latch;
    // It grows whenever a compilation ends.
    pg_atomic_uint64 progress;
    // Until this time no compiler can be had, and nothing is asked for.
    pg_atomic_uint64 resting_until;
    // A backend has found that the system forbids executable memory.
    volatile bool forbids_code;
    // Backends add to this, and the worker catches up once it has written the pool's status.
    pg_atomic_uint32 statuses_wanted;
    pg_atomic_uint32 statuses_given;
    // It is odd while the worker writes the status.
    pg_atomic_uint32 status_version;
    char status[STATUS_BYTES];
} WorkerState;

extern WorkerState *worker_state;

size_t board_size(void);
// `memory` is all zeros at first.
void attach_board(void *memory);

// Adds to a shape's evaluations in all backends, and says whether it has earned a compilation.
bool add_heat(uint64 hash, uint32 evaluations);

bool worker_takes_requests(void);
void wake_worker(void);
// It gives false if all boxes are full just now.
bool post_request(const Shape *shape, Latch *waiter);
// For the worker: calls `take` with each request that is waiting.
void take_requests(void (*take)(const Request *));
