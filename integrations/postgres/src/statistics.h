// The cluster's counters, in shared memory.
#pragma once

#include "versions.h"

// What has become of an expression that was evaluated often enough to look for its code.
typedef enum Fate {
    RUNS_AS_CODE,
    // Its shape is not hot yet, or is being compiled.
    HAS_NO_CODE_YET,
    HAS_FAILED,
    HAS_UNKNOWN_STEP,
    IS_TOO_LARGE,
    // There is no worker, no compiler starts, or the backend cannot map the code.
    CANNOT_HAVE_CODE,
    FATES
} Fate;

// The first are the fates. All others are about shapes.
typedef enum Counter {
    COUNT_SUBMITTED = FATES,
    COUNT_COMPILED,
    COUNT_FAILED,
    COUNT_CANCELLED,
    COUNT_QUEUE_NS,
    COUNT_COMPILE_NS,
    COUNT_EVICTIONS,
    COUNTERS
} Counter;

size_t statistics_size(void);
// `memory` is all zeros at first.
void attach_statistics(void *memory);
void reset_statistics(void);

// `counter` is a `Counter` or a `Fate`.
void count(int counter, int64 amount);
int64 counted(int counter);
int64 time_of_reset(void);
