// The operations that advance aggregates.

#include "step.h"

static inline INLINED AggState *aggregation_of(Step s) { return (AggState *)s.run->state->parent; }

// Jumps if an input is null. a: its index. b: whether the step has only the inputs' null flags.
OPERATION(require_input) {
    const bool is_null = s.cell ? s.cell->isnull
                         : s.b  ? s.op->d.agg_strict_input_check.nulls[s.a]
                                : s.op->d.agg_strict_input_check.args[s.a].isnull;
    return is_null ? FIRST_JUMP : NEXT;
}

// Jumps if the row's group has been spilled to disk.
OPERATION(require_groups) {
    const int set = s.op->d.agg_plain_pergroup_nullcheck.setoff;
    return aggregation_of(s)->all_pergroups[set] ? NEXT : FIRST_JUMP;
}

// a: whether the function is strict.
OPERATION(deserialise) {
    FunctionCallInfo call = s.op->d.agg_deserialize.fcinfo_data;
    if (s.a && call->args[0].isnull) return FIRST_JUMP;
    MemoryContext memory = CurrentMemoryContext;
    CurrentMemoryContext = aggregation_of(s)->tmpcontext->ecxt_per_tuple_memory;
    call->isnull = false;
    const Datum value = FunctionCallInvoke(call);
    CurrentMemoryContext = memory;
    return give(s, value, call->isnull);
}

#if PG_VERSION_NUM >= 160000
// For DISTINCT on sorted input. a: whether there are several columns.
OPERATION(skip_repeated_input) {
    AggStatePerTrans aggregate = s.op->d.agg_presorted_distinctcheck.pertrans;
    const bool is_new = s.a ? ExecEvalPreOrderedDistinctMulti(aggregation_of(s), aggregate)
                            : ExecEvalPreOrderedDistinctSingle(aggregation_of(s), aggregate);
    return is_new ? NEXT : FIRST_JUMP;
}
#endif

// a: `BY_TRANSITION`. b: the count of arguments, with the state. c: what else it does.
OPERATION(transition) {
    AggState *aggregation = aggregation_of(s);
    AggStatePerTrans aggregate = s.op->d.agg_trans.pertrans;
    AggStatePerGroup group =
        &aggregation->all_pergroups[s.op->d.agg_trans.setoff][s.op->d.agg_trans.transno];
    NullableDatum *arguments = arguments_of(s)->args;
    if ((s.c & TAKES_FIRST_INPUT) && unlikely(group->noTransValue)) {
        if (s.frame)
            aggregate->transfn_fcinfo->args[1] = (NullableDatum){arguments[1].value, false};
        ExecAggInitGroup(aggregation, aggregate, group, s.op->d.agg_trans.aggcontext);
        return NEXT;
    }
    if ((s.c & IS_STRICT) && unlikely(group->transValueIsNull)) return NEXT;

    // The function may ask which aggregate and which grouping set it works for.
    aggregation->curaggcontext = s.op->d.agg_trans.aggcontext;
    aggregation->current_set = s.op->d.agg_trans.setno;
    aggregation->curpertrans = aggregate;
    MemoryContext memory = CurrentMemoryContext;
    CurrentMemoryContext = aggregation->tmpcontext->ecxt_per_tuple_memory;
    arguments[0].value = group->transValue;
    arguments[0].isnull = group->transValueIsNull;
    NullableDatum next = invoke(s);
    if ((s.c & IS_BY_REFERENCE) && next.value != group->transValue) {
        next.value = ExecAggCopyTransValue(aggregation, aggregate, next.value, next.isnull,
                                           group->transValue, group->transValueIsNull);
    }
    group->transValue = next.value;
    group->transValueIsNull = next.isnull;
    CurrentMemoryContext = memory;
    return NEXT;
}
