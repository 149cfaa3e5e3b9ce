// Code calls `isojit_shortcut_NAME`, if it is here, in place of the built-in function NAME.

#include "step.h"
// The others need that one first.
#include <catalog/pg_collation.h>
#include <utils/fmgrprotos.h>

#include "../kernels/kernels.h"

#define SHORTCUT(name) INLINED Datum isojit_shortcut_##name(PG_FUNCTION_ARGS)
#define BOTH PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)

SHORTCUT(numeric_add) { return isojit_numeric_add(BOTH); }
SHORTCUT(numeric_sub) { return isojit_numeric_subtract(BOTH); }
SHORTCUT(numeric_mul) { return isojit_numeric_multiply(BOTH); }
SHORTCUT(numeric_eq) { return BoolGetDatum(isojit_numeric_compare(BOTH) == 0); }
SHORTCUT(numeric_ne) { return BoolGetDatum(isojit_numeric_compare(BOTH) != 0); }
SHORTCUT(numeric_lt) { return BoolGetDatum(isojit_numeric_compare(BOTH) < 0); }
SHORTCUT(numeric_le) { return BoolGetDatum(isojit_numeric_compare(BOTH) <= 0); }
SHORTCUT(numeric_gt) { return BoolGetDatum(isojit_numeric_compare(BOTH) > 0); }
SHORTCUT(numeric_ge) { return BoolGetDatum(isojit_numeric_compare(BOTH) >= 0); }

// The isolate uses it only if the server's bitcode has `SumState`'s layout.
SHORTCUT(numeric_avg_accum) {
    if (likely(!PG_ARGISNULL(0) && !PG_ARGISNULL(1)) &&
        likely(isojit_numeric_accumulate((SumState *)PG_GETARG_POINTER(0), PG_GETARG_DATUM(1))))
        return PG_GETARG_DATUM(0);
    // A copy, so that the caller's frame can stay in registers.
    LOCAL_FCINFO(call, 2);
    InitFunctionCallInfoData(*call, fcinfo->flinfo, 2, InvalidOid, fcinfo->context, NULL);
    call->args[0] = (NullableDatum){PG_GETARG_DATUM(0), PG_ARGISNULL(0)};
    call->args[1] = (NullableDatum){PG_GETARG_DATUM(1), PG_ARGISNULL(1)};
    return numeric_avg_accum(call);
}

// Under these two collations, strings are equal exactly if their bytes are.
static inline INLINED bool compares_bytes(PG_FUNCTION_ARGS) {
    return PG_GET_COLLATION() == DEFAULT_COLLATION_OID || PG_GET_COLLATION() == C_COLLATION_OID;
}

static inline INLINED bool are_equal(PG_FUNCTION_ARGS, bool is_padded) {
    const int equal = likely(compares_bytes(fcinfo)) ? isojit_strings_equal(BOTH, is_padded) : -1;
    if (likely(equal >= 0)) return equal;
    return DatumGetBool(
        DirectFunctionCall2Coll(is_padded ? bpchareq : texteq, PG_GET_COLLATION(), BOTH));
}

SHORTCUT(texteq) { return BoolGetDatum(are_equal(fcinfo, false)); }
SHORTCUT(textne) { return BoolGetDatum(!are_equal(fcinfo, false)); }
SHORTCUT(bpchareq) { return BoolGetDatum(are_equal(fcinfo, true)); }
SHORTCUT(bpcharne) { return BoolGetDatum(!are_equal(fcinfo, true)); }
