// The operations on truth values and nulls. The first number of a test or a jump is its opcode.

#include "step.h"

static inline INLINED bool is_true(Step s) { return !*s.is_null && DatumGetBool(*s.value); }

static inline INLINED bool is_false(Step s) { return !*s.is_null && !DatumGetBool(*s.value); }

static inline INLINED Branch answer(Step s, bool truth) {
    return give(s, BoolGetDatum(truth), false);
}

OPERATION(test) {
    switch (s.a) {
        case EEOP_NULLTEST_ISNULL:
            return answer(s, *s.is_null);
        case EEOP_NULLTEST_ISNOTNULL:
            return answer(s, !*s.is_null);
        case EEOP_BOOLTEST_IS_TRUE:
            return answer(s, is_true(s));
        case EEOP_BOOLTEST_IS_NOT_TRUE:
            return answer(s, !is_true(s));
        case EEOP_BOOLTEST_IS_FALSE:
            return answer(s, is_false(s));
        case EEOP_BOOLTEST_IS_NOT_FALSE:
            return answer(s, !is_false(s));
        default:
            return give(s, BoolGetDatum(!DatumGetBool(*s.value)), *s.is_null);
    }
}

// One operand of an AND or an OR. a: whether it is an OR. b: it is the first. c: it is the last.
OPERATION(connect) {
    bool *any_was_null = s.frame;
    if (s.b) *any_was_null = false;
    if (s.a ? is_true(s) : is_false(s)) return s.c ? NEXT : FIRST_JUMP;
    if (*s.is_null) {
        *any_was_null = true;
    } else if (s.c && *any_was_null) {
        give(s, 0, true);
    }
    return NEXT;
}

OPERATION(jump) {
    switch (s.a) {
        case EEOP_JUMP_IF_NULL:
            return *s.is_null ? FIRST_JUMP : NEXT;
        case EEOP_JUMP_IF_NOT_NULL:
            return *s.is_null ? NEXT : FIRST_JUMP;
        case EEOP_JUMP_IF_NOT_TRUE:
            return is_true(s) ? NEXT : FIRST_JUMP;
        case EEOP_QUAL:
            if (is_true(s)) return NEXT;
            answer(s, false);
            return FIRST_JUMP;
        default:
            return FIRST_JUMP;
    }
}
