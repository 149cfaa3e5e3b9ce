#include "board.h"
// The others need that one first.
#include <utils/timestamp.h>

#include "../settings.h"

// Code saves tens of nanoseconds an evaluation, and takes tens of milliseconds of an idle core.
enum { HOT_EVALUATIONS = 100000, HEAT_CELLS = 4096, BOXES = 16 };
// A backend that is stopped while it fills a box keeps only that box.
enum { BOX_EMPTY, BOX_FILLING, BOX_FULL };

typedef struct Board {
    WorkerState worker;
    // Each has the upper half of a hash, and a count.
    pg_atomic_uint64 heat[HEAT_CELLS];
    pg_atomic_uint32 box_states[BOXES];
    Request boxes[BOXES];
} Board;

static Board *board;
WorkerState *worker_state;

size_t board_size(void) { return sizeof(Board); }

void attach_board(void *memory) {
    board = memory;
    worker_state = &board->worker;
}

// Two backends may lose each other's counts, which only puts a compilation off.
bool add_heat(uint64 hash, uint32 evaluations) {
    pg_atomic_uint64 *cell = &board->heat[hash % HEAT_CELLS];
    const uint64 old = pg_atomic_read_u64(cell);
    const uint64 tag = hash >> 32 << 32;
    const uint32 so_far = (uint32)old;
    if (old - so_far != tag) {
        // Shapes that share a cell wear each other down, so the hotter one gets it.
        pg_atomic_write_u64(cell, so_far > evaluations ? old - evaluations : tag + evaluations);
        return false;
    }
    const bool is_hot = so_far + evaluations >= HOT_EVALUATIONS;
    pg_atomic_write_u64(cell, is_hot ? 0 : old + evaluations);
    return is_hot;
}

bool worker_takes_requests(void) {
    const TimestampTz until = (TimestampTz)pg_atomic_read_u64(&worker_state->resting_until);
    return worker_state->latch && (until == 0 || GetCurrentTimestamp() >= until);
}

void wake_worker(void) {
    Latch *latch = worker_state->latch;
    if (latch) SetLatch(latch);
}

bool post_request(const Shape *shape, Latch *waiter) {
    for (int i = 0; i < BOXES; i++) {
        uint32 expected = BOX_EMPTY;
        if (!pg_atomic_compare_exchange_u32(&board->box_states[i], &expected, BOX_FILLING))
            continue;
        Request *box = &board->boxes[i];
        box->hash = shape->hash;
        box->waiter = waiter;
        box->terms.timeout_ms = isojit_settings.timeout_ms;
        box->terms.memory_limit_kb = isojit_settings.memory_limit_kb;
        strlcpy(box->terms.bundle_directory, isojit_settings.bundle_directory, MAXPGPATH);
        strlcpy(box->terms.event_log_directory, isojit_settings.event_log_directory, MAXPGPATH);
        box->count = shape->count;
        memcpy(box->instructions, shape->instructions, size_of_shape(shape));
        // It pairs with the read barrier in `take_requests`.
        pg_write_barrier();
        pg_atomic_write_u32(&board->box_states[i], BOX_FULL);
        wake_worker();
        return true;
    }
    return false;
}

void take_requests(void (*take)(const Request *)) {
    for (int i = 0; i < BOXES; i++) {
        if (pg_atomic_read_u32(&board->box_states[i]) != BOX_FULL) continue;
        // The request is read only after its box was seen to be full.
        pg_read_barrier();
        take(&board->boxes[i]);
        // An exchange is a full barrier, so the box is read before anyone can fill it again.
        pg_atomic_exchange_u32(&board->box_states[i], BOX_EMPTY);
    }
}
