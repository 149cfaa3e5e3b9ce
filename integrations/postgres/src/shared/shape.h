// An expression's shape: all that its code depends on, and no address or literal.
//
// A shape is a list of instructions. Each names an operation, which is a small C function in
// `steps/`. The code is those functions strung together, with each instruction's numbers as
// constants. So whatever an operation does not get from its instruction, it reads from the
// expression as it runs, and equal shapes can share code.
#pragma once

#include "../versions.h"

// clang-format off
#define OPERATIONS(X)                                                                           \
    X(reserve) X(clear) X(finish) X(call_server) X(system_column) X(subscripts) X(parameter)    \
    X(constant) X(aggregate_value) X(window_value) X(tested_value) X(make_read_only)            \
    X(coerce_by_text) X(test) X(connect) X(jump) X(returning)                                   \
    X(fetch) X(begin_tuple) X(column) X(any_column) X(end_tuple) X(variable) X(use_source)      \
    X(use_result) X(assign_variable) X(assign_value)                                            \
    X(copy_argument) X(require_argument) X(call) X(distinct) X(null_if) X(compare_row)          \
    X(end_row_comparison) X(compare_with_array) X(seed_hash) X(hash)                            \
    X(require_input) X(require_groups) X(deserialise) X(skip_repeated_input) X(transition)
// clang-format on

typedef enum Operation {
#define X(name) DO_##name,
    OPERATIONS(X)
#undef X
} Operation;

typedef enum Source {
#define X(name, field) FROM_##name,
    SOURCES(X)
#undef X
        SOURCE_COUNT
} Source;

static inline TupleTableSlot *slot_of(ExprContext *context, int source) {
#define X(name, field) \
    if (source == FROM_##name) return context->field;
    SOURCES(X)
#undef X
    return NULL;
}

// The kinds of slot whose tuples code takes apart.
typedef enum SlotKind { SLOT_HEAP, SLOT_BUFFER, SLOT_MINIMAL, SLOT_OTHER } SlotKind;

static inline const TupleTableSlotOps *operations_of(int kind) {
    return kind == SLOT_HEAP     ? &TTSOpsHeapTuple
           : kind == SLOT_BUFFER ? &TTSOpsBufferHeapTuple
                                 : &TTSOpsMinimalTuple;
}

// The kinds of step that call a function.
typedef enum Caller { BY_FUNCTION, BY_ROW_COMPARISON, BY_TRANSITION, BY_HASH } Caller;

static inline FunctionCallInfo frame_of(const ExprEvalStep *op, int caller) {
    SINCE_18(if (caller == BY_HASH) return op->d.hashdatum.fcinfo_data;)
    if (caller == BY_TRANSITION) return op->d.agg_trans.pertrans->transfn_fcinfo;
    return caller == BY_FUNCTION ? op->d.func.fcinfo_data : op->d.rowcompare_step.fcinfo_data;
}

static inline PGFunction function_of(const ExprEvalStep *op, int caller) {
    SINCE_18(if (caller == BY_HASH) return op->d.hashdatum.fn_addr;)
    if (caller == BY_TRANSITION) return frame_of(op, caller)->flinfo->fn_addr;
    return caller == BY_FUNCTION ? op->d.func.fn_addr : op->d.rowcompare_step.fn_addr;
}

// What a transition does besides calling its function.
enum { TAKES_FIRST_INPUT = 1, IS_STRICT = 2, IS_BY_REFERENCE = 4 };
// Where a test's value is.
enum { IN_STEP, IN_CASE_OF_CONTEXT, IN_DOMAIN_OF_CONTEXT };
// Added to a column's alignment.
enum { IS_BY_VALUE = 16 };

// A part of one of the code's local variables, which are numbered from 1. Local 0 is none: the
// value is then where the interpreter has it.
typedef struct Place {
    uint16 local;
    uint16 offset;
} Place;

// It has no padding, since shapes are compared as bytes.
typedef struct Instruction {
    uint16 operation;
    // The index of the expression's step that it belongs to.
    uint16 step;
    // The value that it reads or writes.
    Place cell;
    // The local that has a call's arguments, or a Boolean's note of nulls.
    uint16 frame;
    // A built-in function's index in `fmgr_builtins`, plus one. With 0 it calls through the step.
    uint16 callee;
    // The instructions at which it goes on if it returns 1 or 2. 0 is none.
    int16 jumps[2];
    int16 numbers[3];
} Instruction;

enum { MOST_STEPS = 1024, MOST_INSTRUCTIONS = 3072 };

typedef struct Shape {
    uint64 hash;
    int count;
    const Instruction *instructions;
} Shape;

static inline size_t size_of_shape(const Shape *shape) {
    return shape->count * sizeof(Instruction);
}
