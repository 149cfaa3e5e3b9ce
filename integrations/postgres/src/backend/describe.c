// Turning an expression's steps into instructions. `steps/` says what each one's numbers mean.

#include "describe.h"
// The others need that one first.
#include <common/hashfn.h>
#include <jit/jit.h>

#include "cells.h"

// The server takes a wider tuple apart, since its code would be long and gain little.
enum { MOST_COLUMNS = 128 };

typedef struct Writer {
    ExprState *state;
    ExprContext *context;
    // The step that is being described.
    int step;
    ExprEvalStep *op;
    int count;
    // A bit for each source that has been assigned from, and one for the result.
    uint32 in_use;
} Writer;

// The last takes whatever does not fit.
static Instruction instructions[MOST_INSTRUCTIONS + 1];

static Instruction *add(Writer *out, Operation operation, int a, int b, int c) {
    Instruction *added = &instructions[Min(out->count, MOST_INSTRUCTIONS)];
    out->count++;
    *added = (Instruction){
        .operation = operation, .step = out->step, .numbers = {(int16)a, (int16)b, (int16)c}};
    return added;
}

// One that reads or writes its step's result.
static Instruction *add_on_result(Writer *out, Operation operation, int a, int b, int c) {
    Instruction *added = add(out, operation, a, b, c);
    added->cell = place_of(out->op->resvalue);
    return added;
}

// A jump's target, until all steps have their instructions.
static int16 to_step(int step) { return (int16)(-1 - step); }

static bool have_one_layout(TupleDesc a, TupleDesc b, int columns) {
    if (a->natts < columns || b->natts < columns) return false;
    for (int i = 0; i < columns && a != b; i++) {
        const Layout x = layout_of(a, i);
        const Layout y = layout_of(b, i);
        if (x.length != y.length || x.alignment != y.alignment || x.is_by_value != y.is_by_value)
            return false;
    }
    return true;
}

// The code trusts neither the plan nor this one slot: it checks each slot's kind and descriptor.
static SlotKind kind_to_take_apart(const Writer *out, const TupleTableSlot *slot) {
    const ExprEvalStep *op = out->op;
    if (!(out->state->parent->state->es_jit_flags & PGJIT_DEFORM) || !op->d.fetch.fixed || !slot ||
        !TTS_FIXED(slot) || op->d.fetch.last_var > MOST_COLUMNS ||
        !have_one_layout(op->d.fetch.known_desc, slot->tts_tupleDescriptor, op->d.fetch.last_var))
        return SLOT_OTHER;
    SlotKind kind = SLOT_HEAP;
    while (kind < SLOT_OTHER && slot->tts_ops != operations_of(kind)) kind++;
    return kind;
}

static void add_columns(Writer *out, Operation operation, Source source) {
    const int columns = out->op->d.fetch.last_var;
    for (int i = 0; i < columns; i++) {
        const Layout layout = layout_of(out->op->d.fetch.known_desc, i);
        add(out, operation, i, layout.length,
            layout.alignment | (layout.is_by_value ? IS_BY_VALUE : 0));
    }
    add(out, DO_end_tuple, source, columns, 0)->jumps[0] = to_step(out->step + 1);
}

static void add_fetch(Writer *out, Source source) {
    const TupleTableSlot *slot = slot_of(out->context, source);
    const int columns = out->op->d.fetch.last_var;
    const SlotKind kind = kind_to_take_apart(out, slot);
    if (kind == SLOT_OTHER) {
        add(out, DO_fetch, source, columns, 0);
        return;
    }
    // It is often a copy of the plan's. The interpreter does not read this field.
    out->op->d.fetch.known_desc = slot->tts_tupleDescriptor;
    Instruction *begin = add(out, DO_begin_tuple, source, columns, kind);
    begin->jumps[0] = to_step(out->step + 1);
    add_columns(out, DO_column, source);
    begin->jumps[1] = (int16)out->count;
    add_columns(out, DO_any_column, source);
}

static void use_once(Writer *out, Operation operation, int source) {
    if (!(out->in_use & 1U << source)) add(out, operation, source, 0, 0);
    out->in_use |= 1U << source;
}

static void add_assignment(Writer *out, Source source) {
    use_once(out, DO_use_result, SOURCE_COUNT);
    use_once(out, DO_use_source, source);
    add(out, DO_assign_variable, source, out->op->d.assign_var.attnum,
        out->op->d.assign_var.resultnum);
}

// With `if_null`, a null argument makes the result null and leads there.
static Instruction *add_call(Writer *out, Operation operation, Caller caller, int16 if_null,
                             int c) {
    FunctionCallInfo call = frame_of(out->op, caller);
    const Frame frame = frame_for(call);
    // A transition sets its first argument itself.
    for (int i = caller == BY_TRANSITION; frame.local && i < call->nargs; i++) {
        if (!place_of(&call->args[i].value).local)
            add(out, DO_copy_argument, caller, i, 0)->frame = frame.local;
    }
    for (int i = 0; if_null && i < call->nargs; i++) {
        Instruction *check = add_on_result(out, DO_require_argument, caller, i, 0);
        check->frame = frame.local;
        check->jumps[0] = if_null;
    }
    Instruction *added = add(out, operation, caller, call->nargs, c);
    if (caller != BY_TRANSITION) added->cell = place_of(out->op->resvalue);
    added->frame = frame.local;
    added->callee = frame.callee;
    return added;
}

static void add_row_comparison(Writer *out) {
    const ExprEvalStep *op = out->op;
    const int16 if_null = to_step(op->d.rowcompare_step.jumpnull);
    int16 if_null_argument = 0;
    if (op->d.rowcompare_step.finfo->fn_strict) if_null_argument = if_null;
    Instruction *added = add_call(out, DO_compare_row, BY_ROW_COMPARISON, if_null_argument, 0);
    added->jumps[0] = if_null;
    added->jumps[1] = to_step(op->d.rowcompare_step.jumpdone);
}

static void add_array_comparison(Writer *out) {
    const ExprEvalStep *op = out->op;
    const FmgrInfo *function = op->d.scalararrayop.finfo;
    Instruction *added = add_on_result(out, DO_compare_with_array, op->d.scalararrayop.useOr, 0, 0);
    if (function->fn_strict) added->callee = builtin(function, op->d.scalararrayop.fn_addr);
}

static bool add_operand(Writer *out, bool is_or, bool is_first, bool is_last) {
    Instruction *added = add_on_result(out, DO_connect, is_or, is_first, is_last);
    added->frame = local_for(out->op->d.boolexpr.anynull);
    if (!is_last) added->jumps[0] = to_step(out->op->d.boolexpr.jumpdone);
    return added->frame != 0;
}

static void add_input_checks(Writer *out, bool has_only_flags) {
    const ExprEvalStep *op = out->op;
    for (int i = 0; i < op->d.agg_strict_input_check.nargs; i++) {
        Instruction *added = add(out, DO_require_input, i, has_only_flags, 0);
        if (!has_only_flags) added->cell = place_of(&op->d.agg_strict_input_check.args[i].value);
        added->jumps[0] = to_step(op->d.agg_strict_input_check.jumpnull);
    }
}

static bool add_transition(Writer *out, int manner) {
    return add_call(out, DO_transition, BY_TRANSITION, 0, manner);
}

#if PG_VERSION_NUM >= 180000
// A strict one ends the whole expression with a null.
static bool add_hash(Writer *out, bool mixes, bool is_strict) {
    const Place result = place_of(&out->state->resvalue);
    const int16 if_null = is_strict ? to_step(out->op->d.hashdatum.jumpdone) : 0;
    const Instruction *added = add_call(out, DO_hash, BY_HASH, if_null, mixes);
    if (is_strict) instructions[added - instructions - 1].cell = result;
    return !is_strict || result.local;
}
#endif

// It gives false for a step that it does not know.
// clang-format off
static bool add_step(Writer *out, ExprEvalOp opcode) {
    const ExprEvalStep *op = out->op;
    const Place whole = place_of(&out->state->resvalue);
    switch (opcode) {
#define X(name, field)                                                                      \
        case EEOP_##name##_FETCHSOME: add_fetch(out, FROM_##name); break;                   \
        case EEOP_##name##_VAR:                                                             \
            add_on_result(out, DO_variable, FROM_##name, op->d.var.attnum, 0); break;       \
        case EEOP_##name##_SYSVAR:                                                          \
            add_on_result(out, DO_system_column, FROM_##name, 0, 0); break;                 \
        case EEOP_ASSIGN_##name##_VAR: add_assignment(out, FROM_##name); break;
        SOURCES(X)
#undef X
#define X(name, call) case EEOP_##name:
        SERVER_STEPS(X)
#undef X
            add_on_result(out, DO_call_server, opcode, 0, 0);
            break;
        case EEOP_DONE: add(out, DO_finish, true, 0, 0)->cell = whole; break;
        case EEOP_ASSIGN_TMP:
        case EEOP_ASSIGN_TMP_MAKE_RO:
            use_once(out, DO_use_result, SOURCE_COUNT);
            add(out, DO_assign_value, op->d.assign_tmp.resultnum, opcode != EEOP_ASSIGN_TMP, 0)
                ->cell = whole;
            break;

        case EEOP_CONST: add_on_result(out, DO_constant, 0, 0, 0); break;
        case EEOP_PARAM_EXEC: add_on_result(out, DO_parameter, 0, 0, 0); break;
        case EEOP_AGGREF: add_on_result(out, DO_aggregate_value, 0, 0, 0); break;
        case EEOP_WINDOW_FUNC: add_on_result(out, DO_window_value, 0, 0, 0); break;
        case EEOP_MAKE_READONLY: add_on_result(out, DO_make_read_only, 0, 0, 0); break;
        case EEOP_IOCOERCE: add_on_result(out, DO_coerce_by_text, 0, 0, 0); break;
        case EEOP_CASE_TESTVAL:
        case EEOP_DOMAIN_TESTVAL: {
            const int outside = opcode == EEOP_CASE_TESTVAL ? IN_CASE_OF_CONTEXT : IN_DOMAIN_OF_CONTEXT;
            add_on_result(out, DO_tested_value, op->d.casetest.value ? IN_STEP : outside, 0, 0);
            break;
        }
        case EEOP_SBSREF_SUBSCRIPTS:
            add_on_result(out, DO_subscripts, 0, 0, 0)->jumps[0] = to_step(op->d.sbsref_subscript.jumpdone);
            break;

        case EEOP_FUNCEXPR: add_call(out, DO_call, BY_FUNCTION, 0, 0); break;
        case EEOP_FUNCEXPR_STRICT: add_call(out, DO_call, BY_FUNCTION, to_step(out->step + 1), 0); break;
        case EEOP_DISTINCT: add_call(out, DO_distinct, BY_FUNCTION, 0, true); break;
        case EEOP_NOT_DISTINCT: add_call(out, DO_distinct, BY_FUNCTION, 0, false); break;
        case EEOP_NULLIF: add_call(out, DO_null_if, BY_FUNCTION, 0, 0); break;
        case EEOP_ROWCOMPARE_STEP: add_row_comparison(out); break;
        case EEOP_ROWCOMPARE_FINAL: add_on_result(out, DO_end_row_comparison, ROW_COMPARISON(op), 0, 0); break;
        case EEOP_SCALARARRAYOP: add_array_comparison(out); break;

        case EEOP_BOOL_AND_STEP_FIRST: return add_operand(out, false, true, false);
        case EEOP_BOOL_AND_STEP: return add_operand(out, false, false, false);
        case EEOP_BOOL_AND_STEP_LAST: return add_operand(out, false, false, true);
        case EEOP_BOOL_OR_STEP_FIRST: return add_operand(out, true, true, false);
        case EEOP_BOOL_OR_STEP: return add_operand(out, true, false, false);
        case EEOP_BOOL_OR_STEP_LAST: return add_operand(out, true, false, true);
        case EEOP_BOOL_NOT_STEP:
        case EEOP_NULLTEST_ISNULL:
        case EEOP_NULLTEST_ISNOTNULL:
        case EEOP_BOOLTEST_IS_TRUE:
        case EEOP_BOOLTEST_IS_NOT_TRUE:
        case EEOP_BOOLTEST_IS_FALSE:
        case EEOP_BOOLTEST_IS_NOT_FALSE: add_on_result(out, DO_test, opcode, 0, 0); break;
        case EEOP_QUAL:
            add_on_result(out, DO_jump, opcode, 0, 0)->jumps[0] = to_step(op->d.qualexpr.jumpdone);
            break;
        case EEOP_JUMP:
        case EEOP_JUMP_IF_NULL:
        case EEOP_JUMP_IF_NOT_NULL:
        case EEOP_JUMP_IF_NOT_TRUE:
            add_on_result(out, DO_jump, opcode, 0, 0)->jumps[0] = to_step(op->d.jump.jumpdone);
            break;

        case EEOP_AGG_STRICT_INPUT_CHECK_ARGS: add_input_checks(out, false); break;
        case EEOP_AGG_STRICT_INPUT_CHECK_NULLS: add_input_checks(out, true); break;
        case EEOP_AGG_PLAIN_PERGROUP_NULLCHECK:
            add(out, DO_require_groups, 0, 0, 0)->jumps[0] =
                to_step(op->d.agg_plain_pergroup_nullcheck.jumpnull);
            break;
        case EEOP_AGG_DESERIALIZE: add_on_result(out, DO_deserialise, false, 0, 0); break;
        case EEOP_AGG_STRICT_DESERIALIZE:
            add_on_result(out, DO_deserialise, true, 0, 0)->jumps[0] = to_step(op->d.agg_deserialize.jumpnull);
            break;
        case EEOP_AGG_PLAIN_TRANS_BYVAL: return add_transition(out, 0);
        case EEOP_AGG_PLAIN_TRANS_BYREF: return add_transition(out, IS_BY_REFERENCE);
        case EEOP_AGG_PLAIN_TRANS_STRICT_BYVAL: return add_transition(out, IS_STRICT);
        case EEOP_AGG_PLAIN_TRANS_STRICT_BYREF: return add_transition(out, IS_STRICT | IS_BY_REFERENCE);
        case EEOP_AGG_PLAIN_TRANS_INIT_STRICT_BYVAL: return add_transition(out, TAKES_FIRST_INPUT | IS_STRICT);
        case EEOP_AGG_PLAIN_TRANS_INIT_STRICT_BYREF:
            return add_transition(out, TAKES_FIRST_INPUT | IS_STRICT | IS_BY_REFERENCE);
#if PG_VERSION_NUM >= 160000
        case EEOP_AGG_PRESORTED_DISTINCT_SINGLE:
        case EEOP_AGG_PRESORTED_DISTINCT_MULTI:
            add(out, DO_skip_repeated_input, opcode == EEOP_AGG_PRESORTED_DISTINCT_MULTI, 0, 0)->jumps[0] =
                to_step(op->d.agg_presorted_distinctcheck.jumpdistinct);
            break;
#endif
#if PG_VERSION_NUM >= 180000
        case EEOP_DONE_NO_RETURN: add(out, DO_finish, false, 0, 0)->cell = whole; break;
        case EEOP_CASE_TESTVAL_EXT: add_on_result(out, DO_tested_value, IN_CASE_OF_CONTEXT, 0, 0); break;
        case EEOP_DOMAIN_TESTVAL_EXT: add_on_result(out, DO_tested_value, IN_DOMAIN_OF_CONTEXT, 0, 0); break;
        case EEOP_RETURNINGEXPR:
            add_on_result(out, DO_returning, 0, 0, 0)->jumps[0] = to_step(op->d.returningexpr.jumpdone);
            break;
        case EEOP_HASHDATUM_SET_INITVAL: add_on_result(out, DO_seed_hash, 0, 0, 0); break;
        case EEOP_HASHDATUM_FIRST: return add_hash(out, false, false);
        case EEOP_HASHDATUM_FIRST_STRICT: return add_hash(out, false, true);
        case EEOP_HASHDATUM_NEXT32: return add_hash(out, true, false);
        case EEOP_HASHDATUM_NEXT32_STRICT: return add_hash(out, true, true);
#endif
        default: return false;
    }
    return true;
}
// clang-format on

static void add_locals(Writer *out) {
    for (int local = 1; size_of_local(local); local++)
        add(out, DO_reserve, size_of_local(local), 0, 0)->frame = local;
    const Place whole = place_of(&out->state->resvalue);
    if (whole.local) add(out, DO_clear, 0, 0, 0)->cell = whole;
}

Fate describe(ExprState *state, ExprContext *context, Shape *shape) {
    if (state->steps_len > MOST_STEPS) return IS_TOO_LARGE;
    ExprEvalOp opcodes[MOST_STEPS];
    int16 starts[MOST_STEPS];
    for (int i = 0; i < state->steps_len; i++) opcodes[i] = opcode_of(state, &state->steps[i]);
    plan_cells(state, opcodes);
    Writer out = {.state = state, .context = context};
    add_locals(&out);
    for (; out.step < state->steps_len; out.step++) {
        out.op = &state->steps[out.step];
        starts[out.step] = (int16)out.count;
        if (!add_step(&out, opcodes[out.step])) return HAS_UNKNOWN_STEP;
        if (out.count > MOST_INSTRUCTIONS) return IS_TOO_LARGE;
    }
    for (int i = 0; i < out.count; i++) {
        int16 *jumps = instructions[i].jumps;
        if (jumps[0] < 0) jumps[0] = starts[-1 - jumps[0]];
        if (jumps[1] < 0) jumps[1] = starts[-1 - jumps[1]];
    }
    *shape = (Shape){.count = out.count, .instructions = instructions};
    shape->hash = hash_bytes_extended((const void *)instructions, (int)size_of_shape(shape), 0);
    return RUNS_AS_CODE;
}
