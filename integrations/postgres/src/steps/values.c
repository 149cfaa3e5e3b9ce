// The operations that begin and end an evaluation, and those that get a value from somewhere.

#include "step.h"
// The others need that one first.
#include <utils/expandeddatum.h>

INLINED void isojit_step_begin(void *memory, void *state, void *context, void *is_null) {
    Run *run = memory;
    run->state = state;
    run->context = context;
    run->is_null = is_null;
    run->steps = run->state->steps;
#define X(name, field) run->slots[FROM_##name] = run->context->field;
    SOURCES(X)
#undef X
}

OPERATION(clear) { return give(s, 0, false); }

// a: whether the caller wants the result.
OPERATION(finish) {
    const NullableDatum result = result_of_expression(s);
    if (s.a) *s.run->is_null = result.isnull;
    s.run->value = s.a ? result.value : 0;
    return NEXT;
}

// a: the opcode.
OPERATION(call_server) {
    ExprState *state = s.run->state;
    ExprContext *context = s.run->context;
    ExprEvalStep *op = s.op;
    spill(s);
#define X(name, call) \
    if (s.a == EEOP_##name) (call);
    SERVER_STEPS(X)
#undef X
    return reload(s);
}

// a: the source.
OPERATION(system_column) {
    ExecEvalSysVar(s.run->state, s.op, s.run->context, s.run->slots[s.a]);
    return reload(s);
}

OPERATION(subscripts) {
    spill(s);
    const bool go_on = s.op->d.sbsref_subscript.subscriptfunc(s.run->state, s.op, s.run->context);
    reload(s);
    return go_on ? NEXT : FIRST_JUMP;
}

OPERATION(parameter) {
    const ParamExecData *found = &s.run->context->ecxt_param_exec_vals[s.op->d.param.paramid];
    // The server runs the plan that gives the value, once.
    if (unlikely(found->execPlan)) ExecEvalParamExec(s.run->state, s.op, s.run->context);
    return give(s, found->value, found->isnull);
}

OPERATION(constant) { return give(s, s.op->d.constval.value, s.op->d.constval.isnull); }

OPERATION(aggregate_value) {
    const int number = s.op->d.aggref.aggno;
    return give(s, s.run->context->ecxt_aggvalues[number], s.run->context->ecxt_aggnulls[number]);
}

OPERATION(window_value) {
    const int number = s.op->d.window_func.wfstate->wfuncno;
    return give(s, s.run->context->ecxt_aggvalues[number], s.run->context->ecxt_aggnulls[number]);
}

// The value that a CASE or a domain's constraint tests. a: where it is.
OPERATION(tested_value) {
    const ExprContext *context = s.run->context;
    if (s.a == IN_STEP) return give(s, *s.op->d.casetest.value, *s.op->d.casetest.isnull);
    if (s.a == IN_CASE_OF_CONTEXT)
        return give(s, context->caseValue_datum, context->caseValue_isNull);
    return give(s, context->domainValue_datum, context->domainValue_isNull);
}

OPERATION(make_read_only) {
    if (*s.op->d.make_readonly.isnull) return give(s, 0, true);
    return give(s, MakeExpandedObjectReadOnlyInternal(*s.op->d.make_readonly.value), false);
}

OPERATION(coerce_by_text) {
    FunctionCallInfo output = s.op->d.iocoerce.fcinfo_data_out;
    FunctionCallInfo input = s.op->d.iocoerce.fcinfo_data_in;
    Datum text = 0;
    if (!*s.is_null) {
        output->args[0] = (NullableDatum){*s.value, false};
        output->isnull = false;
        text = FunctionCallInvoke(output);
    }
    // An input function that is not strict may refuse a null, as a domain's does.
    if (text || !s.op->d.iocoerce.finfo_in->fn_strict) {
        input->args[0] = (NullableDatum){text, *s.is_null};
        input->isnull = false;
        *s.value = FunctionCallInvoke(input);
    }
    return NEXT;
}

#if PG_VERSION_NUM >= 180000
OPERATION(returning) {
    if (!(s.run->state->flags & s.op->d.returningexpr.nullflag)) return NEXT;
    give(s, 0, true);
    return FIRST_JUMP;
}
#endif
