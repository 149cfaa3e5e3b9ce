// Compares the quick arithmetic on `numeric` with the server's, on generated pairs.

#include "../src/kernels/kernels.h"
// The others need that one first.
#include <common/pg_prng.h>
#include <lib/stringinfo.h>
#include <miscadmin.h>
#include <utils/builtins.h>
#include <utils/memutils.h>

PG_MODULE_MAGIC;

enum { VALUES = 256, PAIRS_A_ROUND = 4096 };

// The edges of 64 bits, of its square root, of four digits, and of the short format.
static const char *const EDGES[] = {"NaN",
                                    "Infinity",
                                    "-Infinity",
                                    "0",
                                    "0.0",
                                    "0e-63",
                                    "0e-64",
                                    "0e-200",
                                    "9223372036854775807",
                                    "-9223372036854775808",
                                    "922.3372036854775807",
                                    "9223372036854775",
                                    "9223372036854776",
                                    "3037000499",
                                    "3037000500",
                                    "-4294967296",
                                    "2147483648",
                                    "9999999999999999",
                                    "10000000000000000",
                                    "1e252",
                                    "9999e252",
                                    "1e256",
                                    "1e128",
                                    "1e-31",
                                    "1e-32",
                                    "1e-63",
                                    "1e-64"};

static pg_prng_state chance;

static int below(int bound) { return (int)pg_prng_uint64_range(&chance, 0, bound - 1); }

static void append_digits(StringInfo text, int count) {
    // Zeros and nines make carries, and zeros at either end.
    const int manner = below(4);
    for (int i = 0; i < count; i++)
        appendStringInfoChar(text,
                             (char)(manner && below(3) ? "009"[manner - 1] : '0' + below(10)));
}

static Datum generate(void) {
    StringInfoData text;
    initStringInfo(&text);
    if (below(8) == 0) {
        appendStringInfoString(&text, EDGES[below(lengthof(EDGES))]);
    } else {
        appendStringInfoString(&text, below(2) ? "-0" : "0");
        append_digits(&text, below(below(4) ? 10 : 22));
        appendStringInfoChar(&text, '.');
        append_digits(&text, below(below(4) ? 7 : 22));
        if (below(8) == 0) appendStringInfo(&text, "e%d", below(2) ? below(140) - 70 : below(270));
    }
    const Datum value =
        DirectFunctionCall3(numeric_in, CStringGetDatum(text.data), 0, Int32GetDatum(-1));
    const char *whole = DatumGetPointer(value);
    if (below(2) || !VARATT_CAN_MAKE_SHORT(whole)) return value;
    // As in a tuple.
    char *packed = palloc(VARATT_CONVERTED_SHORT_SIZE(whole));
    SET_VARSIZE_SHORT(packed, VARATT_CONVERTED_SHORT_SIZE(whole));
    memcpy(packed + VARHDRSZ_SHORT, VARDATA(whole), VARSIZE(whole) - VARHDRSZ);
    return PointerGetDatum(packed);
}

static bool have_same_bytes(Datum left, Datum right) {
    const char *a = DatumGetPointer(left);
    const char *b = DatumGetPointer(right);
    return VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
}

static void check(Datum a, Datum b) {
    if (have_same_bytes(isojit_numeric_add(a, b), DirectFunctionCall2(numeric_add, a, b)) &&
        have_same_bytes(isojit_numeric_subtract(a, b), DirectFunctionCall2(numeric_sub, a, b)) &&
        have_same_bytes(isojit_numeric_multiply(a, b), DirectFunctionCall2(numeric_mul, a, b)) &&
        isojit_numeric_compare(a, b) == DatumGetInt32(DirectFunctionCall2(numeric_cmp, a, b)))
        return;
    elog(ERROR, "the results differ for %s and %s",
         DatumGetCString(DirectFunctionCall1(numeric_out, a)),
         DatumGetCString(DirectFunctionCall1(numeric_out, b)));
}

// Its arguments are a seed and a count of pairs. It gives the count that it has checked.
PG_FUNCTION_INFO_V1(check_numeric_pairs);
Datum check_numeric_pairs(PG_FUNCTION_ARGS) {
    pg_prng_seed(&chance, PG_GETARG_INT64(0));
    MemoryContext round =
        AllocSetContextCreate(CurrentMemoryContext, "pairs", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(round);
    int64 checked = 0;
    for (; checked < PG_GETARG_INT64(1); checked += PAIRS_A_ROUND) {
        CHECK_FOR_INTERRUPTS();
        Datum values[VALUES];
        for (int i = 0; i < VALUES; i++) values[i] = generate();
        for (int i = 0; i < PAIRS_A_ROUND; i++) check(values[below(VALUES)], values[below(VALUES)]);
        MemoryContextReset(round);
    }
    MemoryContextSwitchTo(outer);
    PG_RETURN_INT64(checked);
}
