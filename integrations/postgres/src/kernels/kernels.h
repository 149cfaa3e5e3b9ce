// Quicker forms of the server's functions, for values as they mostly are. They are a part of the
// library, and code calls them by way of `steps/shortcuts.c`.
#pragma once

#include "../versions.h"
#include "sum_state.h"

// These give the bytes that the server's functions give, and call those for a large value.
PGDLLEXPORT Datum isojit_numeric_add(Datum left, Datum right);
PGDLLEXPORT Datum isojit_numeric_subtract(Datum left, Datum right);
PGDLLEXPORT Datum isojit_numeric_multiply(Datum left, Datum right);
PGDLLEXPORT int isojit_numeric_compare(Datum left, Datum right);

// Adds to the state of a `sum` or an `avg`. If it gives false, it has changed nothing.
PGDLLEXPORT bool isojit_numeric_accumulate(SumState *state, Datum value);

// 1 or 0, or -1 if one is compressed or lies elsewhere. With `is_padded`, spaces at the end do not
// count.
PGDLLEXPORT int isojit_strings_equal(Datum left, Datum right, bool is_padded);

// The bytes of a variable-length value, unless they must first be fetched or expanded.
static inline bool find_bytes(Datum value, const char **bytes, int *length) {
    const char *header = DatumGetPointer(value);
    if (VARATT_IS_1B(header)) {
        *bytes = header + VARHDRSZ_SHORT;
        *length = (int)(VARSIZE_1B(header) - VARHDRSZ_SHORT);
        return !VARATT_IS_1B_E(header);
    }
    *bytes = header + VARHDRSZ;
    *length = (int)VARSIZE_4B(header) - VARHDRSZ;
    return VARATT_IS_4B_U(header);
}
