#include "cells.h"
// The others need that one first.
#include <utils/fmgrtab.h>

// Calls beyond these many arguments in all keep their arguments in memory.
enum { MOST_CELLS = 2 * MOST_STEPS, TABLE_BITS = 13 };

// A cell, a call's frame or a Boolean's flag, by its address in the server's memory.
typedef struct Entry {
    const void *address;
    // For a cell: its null flag.
    const bool *is_null;
    Place place;
    uint16 callee;
    bool is_written;
    bool is_in_memory;
} Entry;

static Entry entries[MOST_CELLS + MOST_STEPS + 1];
static int entry_count;
// Indices of `entries` plus one. A small expression uses only its start.
static uint16 table[1 << TABLE_BITS];
static int table_bits;
static uint16 local_sizes[MOST_STEPS + 2];
static int local_count;

static uint16 *find_in_table(const void *address) {
    const uint64 mixed = (uintptr_t)address * UINT64CONST(0x9e3779b97f4a7c15);
    uint32 at = mixed >> (64 - table_bits);
    while (table[at] && entries[table[at] - 1].address != address)
        at = (at + 1) & ((1 << table_bits) - 1);
    return &table[at];
}

static Entry *find(const void *address) {
    const uint16 index = *find_in_table(address);
    return index ? &entries[index - 1] : NULL;
}

static void add(Entry entry) {
    entries[entry_count++] = entry;
    *find_in_table(entry.address) = entry_count;
}

static uint16 add_local(size_t size) {
    local_sizes[++local_count] = size;
    return local_count;
}

uint16 builtin(const FmgrInfo *function, PGFunction address) {
    if (function->fn_oid > fmgr_last_builtin_oid) return 0;
    const uint16 index = fmgr_builtin_oid_index[function->fn_oid];
    return index != InvalidOidBuiltinMapping && fmgr_builtins[index].func == address ? index + 1
                                                                                     : 0;
}

static void add_frame(const ExprEvalStep *op, Caller caller, int most_entries) {
    FunctionCallInfo call = frame_of(op, caller);
    const uint16 callee = builtin(call->flinfo, function_of(op, caller));
    // Grouping sets share one frame.
    if (!callee || find(call) || entry_count + 1 + call->nargs > most_entries) return;
    const uint16 local = add_local(SizeForFunctionCallInfo(call->nargs));
    add((Entry){.address = call, .place = {local, 0}, .callee = callee});
    for (int i = 0; i < call->nargs; i++) {
        NullableDatum *argument = &call->args[i];
        const Place place = {local, (char *)argument - (char *)call};
        add((Entry){.address = &argument->value, .is_null = &argument->isnull, .place = place});
    }
}

static void add_readers(const ExprEvalStep *op, ExprEvalOp opcode, int most_entries) {
    switch (opcode) {
        case EEOP_FUNCEXPR:
        case EEOP_FUNCEXPR_STRICT:
        case EEOP_DISTINCT:
        case EEOP_NOT_DISTINCT:
        case EEOP_NULLIF:
            return add_frame(op, BY_FUNCTION, most_entries);
        case EEOP_ROWCOMPARE_STEP:
            return add_frame(op, BY_ROW_COMPARISON, most_entries);
        case EEOP_AGG_PLAIN_TRANS_INIT_STRICT_BYVAL ... EEOP_AGG_PLAIN_TRANS_BYREF:
            return add_frame(op, BY_TRANSITION, most_entries);
#if PG_VERSION_NUM >= 180000
        case EEOP_HASHDATUM_FIRST ... EEOP_HASHDATUM_NEXT32_STRICT:
            return add_frame(op, BY_HASH, most_entries);
#endif
        case EEOP_BOOL_AND_STEP_FIRST:
        case EEOP_BOOL_OR_STEP_FIRST:
            return add((Entry){.address = op->d.boolexpr.anynull, .place = {add_local(1), 0}});
        default:
            return;
    }
}

static void keep_in_memory(const Datum *cell) {
    Entry *entry = find(cell);
    if (entry) entry->is_in_memory = true;
}

// Some steps have a pointer to another's cell.
static void note_uses(ExprState *state, const ExprEvalStep *op, ExprEvalOp opcode) {
    Entry *result = find(op->resvalue);
    if (result) {
        result->is_written = true;
        result->is_in_memory |= result->is_null != op->resnull;
    }
    switch (opcode) {
        case EEOP_CASE_TESTVAL:
        case EEOP_DOMAIN_TESTVAL:
            return keep_in_memory(op->d.casetest.value);
        case EEOP_MAKE_READONLY:
            return keep_in_memory(op->d.make_readonly.value);
        case EEOP_AGG_STRICT_INPUT_CHECK_NULLS:
            return keep_in_memory(&state->resvalue);
#if PG_VERSION_NUM >= 160000
        case EEOP_AGG_PRESORTED_DISTINCT_SINGLE:
        case EEOP_AGG_PRESORTED_DISTINCT_MULTI: {
            FunctionCallInfo call = op->d.agg_presorted_distinctcheck.pertrans->transfn_fcinfo;
            for (int i = 0; i < call->nargs; i++) keep_in_memory(&call->args[i].value);
            return;
        }
#endif
        default:
            return;
    }
}

void plan_cells(ExprState *state, const ExprEvalOp *opcodes) {
    const int steps = state->steps_len;
    const int most_entries = Min(8 * steps, MOST_CELLS);
    // At most half of the table is used.
    for (table_bits = 6; 1 << table_bits < 2 * (most_entries + steps + 1);) table_bits++;
    memset(table, 0, sizeof *table << table_bits);
    entry_count = local_count = 0;
    add((Entry){.address = &state->resvalue,
                .is_null = &state->resnull,
                .place = {add_local(sizeof(NullableDatum)), 0},
                .is_written = true});
    for (int i = 0; i < steps; i++) add_readers(&state->steps[i], opcodes[i], most_entries);
    for (int i = 0; i < steps; i++) note_uses(state, &state->steps[i], opcodes[i]);
}

int size_of_local(int local) { return local <= local_count ? local_sizes[local] : 0; }

Place place_of(const Datum *cell) {
    const Entry *entry = find(cell);
    return entry && entry->is_written && !entry->is_in_memory ? entry->place : (Place){0, 0};
}

Frame frame_for(FunctionCallInfo call) {
    const Entry *entry = find(call);
    return entry ? (Frame){entry->place.local, entry->callee} : (Frame){0, 0};
}

uint16 local_for(const bool *any_was_null) {
    const Entry *entry = find(any_was_null);
    return entry ? entry->place.local : 0;
}
