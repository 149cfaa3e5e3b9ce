// The server's private `NumericAggState`. The isolate compares it with the server's bitcode.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Digits in base 10,000, whose carries are put off.
typedef struct Sum {
    int count;
    int weight;
    int scale;
    int uncarried;
    bool has_room_to_carry;
    int32_t *positive;
    int32_t *negative;
} Sum;

typedef struct SumState {
    bool has_squares;
    void *memory;
    int64_t values;
    Sum sum;
    Sum squares;
    int largest_scale;
    int64_t values_of_largest_scale;
    int64_t special_values[3];
} SumState;
