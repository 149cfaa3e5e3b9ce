// The operations that call a function. Unless a comment says otherwise, their first number is the
// `Caller`, and their second the count of arguments.

#include "step.h"
// The others need that one first.
#include <access/tupmacs.h>
#include <access/stratnum.h>
#include <port/pg_bitutils.h>
#include <utils/array.h>
#include <utils/expandeddatum.h>

// For an argument that is not computed into the frame, such as a literal. b: its index.
OPERATION(copy_argument) {
    const NullableDatum *given = &frame_of(s.op, s.a)->args[s.b];
    arguments_of(s)->args[s.b].value = given->value;
    arguments_of(s)->args[s.b].isnull = given->isnull;
    return NEXT;
}

// Jumps with a null if an argument is one. b: its index.
OPERATION(require_argument) {
    if (likely(!arguments_of(s)->args[s.b].isnull)) return NEXT;
    give(s, 0, true);
    return FIRST_JUMP;
}

OPERATION(call) {
    const NullableDatum result = invoke(s);
    return give(s, result.value, result.isnull);
}

// c: whether it is IS DISTINCT FROM, and not its opposite.
OPERATION(distinct) {
    const NullableDatum *arguments = arguments_of(s)->args;
    if (arguments[0].isnull || arguments[1].isnull)
        return give(s, BoolGetDatum((arguments[0].isnull != arguments[1].isnull) == s.c), false);
    const NullableDatum equal = invoke(s);
    return give(s, s.c ? BoolGetDatum(!DatumGetBool(equal.value)) : equal.value, equal.isnull);
}

OPERATION(null_if) {
    NullableDatum *arguments = arguments_of(s)->args;
    const Datum first = arguments[0].value;
    if (arguments[0].isnull || arguments[1].isnull) return give(s, first, arguments[0].isnull);
    // The comparison must not change the value that may be returned.
    if (s.op->d.func.make_ro) arguments[0].value = MakeExpandedObjectReadOnlyInternal(first);
    const NullableDatum equal = invoke(s);
    return !equal.isnull && DatumGetBool(equal.value) ? give(s, 0, true) : give(s, first, false);
}

// Its first jump is for a null, and its second for columns that differ.
OPERATION(compare_row) {
    const NullableDatum order = invoke(s);
    give(s, order.value, order.isnull);
    if (order.isnull) return FIRST_JUMP;
    return DatumGetInt32(order.value) != 0 ? SECOND_JUMP : NEXT;
}

// a: the comparison, as a B-tree's strategy.
OPERATION(end_row_comparison) {
    const int32 order = DatumGetInt32(*s.value);
    const bool holds = s.a == BTLessStrategyNumber           ? order < 0
                       : s.a == BTLessEqualStrategyNumber    ? order <= 0
                       : s.a == BTGreaterEqualStrategyNumber ? order >= 0
                                                             : order > 0;
    return give(s, BoolGetDatum(holds), false);
}

// Whether `compare_with_array` can read the array itself. The server learns the elements' layout
// at the first evaluation.
static inline INLINED bool is_plain_array(Step s) {
    const ArrayType *array = (ArrayType *)DatumGetPointer(*s.value);
    return !*s.is_null && VARATT_IS_4B_U(array) && ARR_NDIM(array) == 1 && !ARR_HASNULL(array) &&
           ARR_ELEMTYPE(array) == s.op->d.scalararrayop.element_type;
}

// `x = ANY (array)` and its kin. Only a strict function is a callee. a: whether it is ANY.
OPERATION(compare_with_array) {
    FunctionCallInfo real = s.op->d.scalararrayop.fcinfo_data;
    if (!s.callee || unlikely(real->args[0].isnull || !is_plain_array(s))) {
        spill(s);
        ExecEvalScalarArrayOp(s.run->state, s.op);
        return reload(s);
    }
    ArrayType *array = (ArrayType *)DatumGetPointer(*s.value);
    const int length = s.op->d.scalararrayop.typlen;
    const bool is_by_value = s.op->d.scalararrayop.typbyval;
    const int alignment = alignment_of(s.op->d.scalararrayop.typalign);
    const char *element = ARR_DATA_PTR(array);
    bool any_was_null = false;
    LOCAL_FCINFO(call, 2);
    for (int left = ARR_DIMS(array)[0]; left > 0; left--) {
        InitFunctionCallInfoData(*call, real->flinfo, 2, real->fncollation, NULL, NULL);
        call->args[0] = (NullableDatum){real->args[0].value, false};
        call->args[1] = (NullableDatum){fetch_att(element, is_by_value, length), false};
        const bool holds = DatumGetBool(s.callee(call));
        if (!call->isnull && holds == s.a) return give(s, BoolGetDatum(holds), false);
        any_was_null |= call->isnull;
        element += TYPEALIGN(alignment, att_addlength_pointer(0, length, element));
    }
    return give(s, BoolGetDatum(!s.a), any_was_null);
}

#if PG_VERSION_NUM >= 180000
OPERATION(seed_hash) { return give(s, s.op->d.hashdatum_initvalue.init_value, false); }

// c: whether it is mixed with the hash of earlier columns.
OPERATION(hash) {
    const Datum own = arguments_of(s)->args[0].isnull ? 0 : invoke(s).value;
    if (!s.c) return give(s, own, false);
    const uint32 earlier = DatumGetUInt32(s.op->d.hashdatum.iresult->value);
    return give(s, UInt32GetDatum(pg_rotate_left32(earlier, 1) ^ DatumGetUInt32(own)), false);
}
#endif
