#include "statistics.h"
// The others need that one first.
#include <port/atomics.h>
#include <utils/timestamp.h>

typedef struct Statistics {
    pg_atomic_uint64 counters[COUNTERS];
    pg_atomic_uint64 reset_at;
} Statistics;

static Statistics *shared;

size_t statistics_size(void) { return sizeof *shared; }

void attach_statistics(void *memory) { shared = memory; }

void reset_statistics(void) {
    for (int i = 0; i < COUNTERS; i++) pg_atomic_write_u64(&shared->counters[i], 0);
    pg_atomic_write_u64(&shared->reset_at, GetCurrentTimestamp());
}

void count(int counter, int64 amount) {
    pg_atomic_fetch_add_u64(&shared->counters[counter], amount);
}

// An expression that changes its fate takes back a count, which may be from before a reset.
int64 counted(int counter) {
    const int64 value = (int64)pg_atomic_read_u64(&shared->counters[counter]);
    return Max(value, 0);
}

int64 time_of_reset(void) { return (int64)pg_atomic_read_u64(&shared->reset_at); }
