// What the operations share. They are built to bitcode, against the server's headers, and are
// inlined into an expression's code. There every field of `Step` but the values is a constant.
#pragma once

#include "../shared/shape.h"

#define INLINED __attribute__((always_inline))

// How far a tuple has been taken apart.
typedef struct Walk {
    const char *data;
    const uint8 *present;
    Datum *values;
    bool *nulls;
    uint32 *saved_offset;
    uint32 offset;
    int known_columns;
    bool has_nulls;
} Walk;

// One evaluation. It never leaves the code, and so ends up in registers.
typedef struct Run {
    // First, since the code returns it.
    Datum value;
    ExprState *state;
    ExprContext *context;
    bool *is_null;
    ExprEvalStep *steps;
    // As they were at the start, which is how the interpreter has them.
    TupleTableSlot *slots[SOURCE_COUNT];
    Datum *values[SOURCE_COUNT];
    bool *nulls[SOURCE_COUNT];
    Datum *result_values;
    bool *result_nulls;
    Walk walk;
} Run;

StaticAssertDecl(sizeof(Run) <= 512, "the worker reserves 512 bytes");

// An instruction, as its operation sees it.
typedef struct Step {
    Run *run;
    ExprEvalStep *op;
    // The instruction's cell, or null.
    NullableDatum *cell;
    // The step's result: in the cell if there is one, and otherwise in the server's memory.
    Datum *value;
    bool *is_null;
    void *frame;
    PGFunction callee;
    int a, b, c;
} Step;

typedef enum Branch { NEXT, FIRST_JUMP, SECOND_JUMP } Branch;

#define OPERATION(name)                                                                            \
    static inline INLINED Branch do_##name(Step s);                                                \
    INLINED int isojit_step_##name(void *run, int index, void *cell, void *frame, void *callee,    \
                                   int a, int b, int c) {                                          \
        ExprEvalStep *op = ((Run *)run)->steps + index;                                            \
        NullableDatum *own = cell;                                                                 \
        return do_##name((Step){run, op, own, own ? &own->value : op->resvalue,                    \
                                own ? &own->isnull : op->resnull, frame, (PGFunction)callee, a, b, \
                                c});                                                               \
    }                                                                                              \
    static inline INLINED Branch do_##name(Step s)

// A null has a value too, so that the optimiser never meets an undefined one.
static inline INLINED Branch give(Step s, Datum value, bool is_null) {
    *s.value = value;
    *s.is_null = is_null;
    return NEXT;
}

// The server's code reads and writes a step's result in memory. The cell may not have been written
// yet, and only as bytes may it then be copied.
static inline INLINED void spill(Step s) {
    if (!s.cell) return;
    memcpy(s.op->resvalue, &s.cell->value, sizeof(Datum));
    memcpy(s.op->resnull, &s.cell->isnull, sizeof(bool));
}

static inline INLINED Branch reload(Step s) {
    return s.cell ? give(s, *s.op->resvalue, *s.op->resnull) : NEXT;
}

// For the instructions whose cell is the whole expression's result.
static inline INLINED NullableDatum result_of_expression(Step s) {
    return s.cell ? *s.cell : (NullableDatum){s.run->state->resvalue, s.run->state->resnull};
}

// The arguments of an instruction whose first number is its `Caller`.
static inline INLINED FunctionCallInfo arguments_of(Step s) {
    return s.frame ? s.frame : frame_of(s.op, s.a);
}

// Calls the function of such an instruction, whose second number is its count of arguments.
static inline INLINED NullableDatum invoke(Step s) {
    FunctionCallInfo call = arguments_of(s);
    if (s.frame) {
        FunctionCallInfo real = frame_of(s.op, s.a);
        InitFunctionCallInfoData(*call, real->flinfo, s.b, real->fncollation, real->context,
                                 real->resultinfo);
    }
    call->isnull = false;
    const Datum value = s.callee ? s.callee(call) : function_of(s.op, s.a)(call);
    return (NullableDatum){value, call->isnull};
}
