// The cluster's counters, in shared memory, and the SQL functions that show them.
#pragma once

#include <stdint.h>

// In the order of the view's columns.
typedef enum Counter {
    COUNT_SUBMITTED,
    COUNT_COMPILED,
    COUNT_FAILED,
    COUNT_CANCELLED,
    COUNT_QUEUE_NS,
    COUNT_COMPILE_NS,
    // A level, which a reset leaves alone.
    COUNT_CODE_BYTES,
    COUNTERS
} Counter;

void request_statistics(void);
void count(Counter counter, int64_t amount);
