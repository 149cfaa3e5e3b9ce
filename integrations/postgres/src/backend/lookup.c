#include "lookup.h"
// The others need that one first.
#include <miscadmin.h>
#include <utils/timestamp.h>
#include <utils/wait_event.h>

#include "../settings.h"
#include "../shared/board.h"
#include "copies.h"

// A waiting backend asks again this often, in case the worker had no room for its request.
enum { PAUSE_MS = 100, MOST_COMPILATIONS_AWAITED = 3 };

static bool may_ask_for(const Record *record) {
    return record->state == SHAPE_ABSENT ||
           (record->state == SHAPE_FAILED && GetCurrentTimestamp() >= record->retry_at);
}

Fate look_up(const Shape *shape, MemoryContext owner, ExprStateEvalFunc *code) {
    *code = find_copy(shape, owner);
    if (*code) return RUNS_AS_CODE;
    if (worker_state->forbids_code) return CANNOT_HAVE_CODE;
    const Found found = find_shape(shape->hash);
    if (found.record.state == SHAPE_COMPILED) {
        if (!make_copy(&found)) return CANNOT_HAVE_CODE;
        *code = find_copy(shape, owner);
        return *code ? RUNS_AS_CODE : HAS_NO_CODE_YET;
    }
    if (found.record.state == SHAPE_FAILED && !may_ask_for(&found.record)) return HAS_FAILED;
    return worker_takes_requests() ? HAS_NO_CODE_YET : CANNOT_HAVE_CODE;
}

bool is_worth_a_look(uint64 hash, uint32 evaluations) {
    const Found found = find_shape(hash);
    return may_ask_for(&found.record) ? add_heat(hash, evaluations)
                                      : found.record.state != SHAPE_COMPILING;
}

void ask_for_code(const Shape *shape) {
    const Found found = find_shape(shape->hash);
    if (may_ask_for(&found.record)) post_request(shape, NULL);
}

Fate wait_for_code(const Shape *shape, MemoryContext owner, ExprStateEvalFunc *code) {
    // After a wait in vain, a session waits no more until the worker has moved.
    static uint64 progress_at_time_out = PG_UINT64_MAX;
    Fate fate = look_up(shape, owner, code);
    if (fate != HAS_NO_CODE_YET) return fate;
    const int limit_ms = isojit_settings.timeout_ms;
    const TimestampTz began = GetCurrentTimestamp();
    int times_absent = 0;
    while (fate == HAS_NO_CODE_YET) {
        const uint64 progress = pg_atomic_read_u64(&worker_state->progress);
        const long waited_ms = TimestampDifferenceMilliseconds(began, GetCurrentTimestamp());
        if (progress == progress_at_time_out || (limit_ms && waited_ms > limit_ms)) {
            progress_at_time_out = progress;
            ask_for_code(shape);
            break;
        }
        const bool is_posted = post_request(shape, MyLatch);
        const int events = WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                                     is_posted ? PAUSE_MS : 1, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
        fate = look_up(shape, owner, code);
        // A small store may evict the code each time before this backend has seen it.
        const bool has_ended = (events & WL_LATCH_SET) &&
                               progress != pg_atomic_read_u64(&worker_state->progress) &&
                               find_shape(shape->hash).record.state != SHAPE_COMPILING;
        if (has_ended && ++times_absent > MOST_COMPILATIONS_AWAITED) break;
    }
    return fate;
}
