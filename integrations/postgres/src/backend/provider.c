// The JIT provider. Every expression starts in the interpreter, behind a counter, and one that
// stays cold costs nothing more. One that is evaluated often looks for the code of its shape.

#include "provider.h"

#include "../versions.h"
// The others need that one first.
#include <jit/jit.h>
#include <miscadmin.h>
#include <optimizer/planner.h>
#include <utils/memutils.h>

#include "../settings.h"
#include "../shared/board.h"
#include "describe.h"
#include "explain.h"
#include "lookup.h"

// A look takes a microsecond or two, which is about what code saves over this many evaluations.
enum { FIRST_LOOK = 128, MOST_BETWEEN_LOOKS = 4096 };
// Beside the server's flags of a plan: it has not passed `jit_above_cost`.
enum { IS_ONLY_OFFERED = 1 << 16 };

// An expression whose shape has no code yet.
typedef struct Watch {
    ExprStateEvalFunc interpret;
    uint64 hash;
    int between_looks;
} Watch;

// The evaluations until the next look. The server is done with this field once it has made the
// steps, and using it spares a cold expression an allocation.
#define COUNTDOWN(state) ((state)->steps_alloc)

static Datum evaluate_and_watch(ExprState *state, ExprContext *context, bool *is_null);

static MemoryContext memory_of(ExprState *state) { return GetMemoryChunkContext(state->steps); }

// Gives the expression its code or its interpreter for good, or else has it watch its shape.
static void settle(ExprState *state, Fate fate, ExprStateEvalFunc code, Watch watch) {
    count(fate, 1);
    if (fate == RUNS_AS_CODE) tally_as_code(state->parent->state);
    if (fate != HAS_NO_CODE_YET) {
        state->evalfunc = fate == RUNS_AS_CODE ? code : watch.interpret;
        return;
    }
    if (state->evalfunc != evaluate_and_watch)
        state->evalfunc_private = MemoryContextAlloc(memory_of(state), sizeof watch);
    *(Watch *)state->evalfunc_private = watch;
    state->evalfunc = evaluate_and_watch;
    COUNTDOWN(state) = watch.between_looks;
}

static pg_noinline Datum look_again(ExprState *state, ExprContext *context, bool *is_null) {
    Watch *watch = state->evalfunc_private;
    const bool is_due = is_worth_a_look(watch->hash, watch->between_looks);
    watch->between_looks = Min(2 * watch->between_looks, MOST_BETWEEN_LOOKS);
    COUNTDOWN(state) = watch->between_looks;
    if (is_due) {
        // Keeping each expression's shape would take much memory, and it is seldom needed again.
        Shape shape = {0};
        ExprStateEvalFunc code = NULL;
        Fate fate = describe(state, context, &shape);
        if (fate == RUNS_AS_CODE) fate = look_up(&shape, memory_of(state), &code);
        if (fate == HAS_NO_CODE_YET) ask_for_code(&shape);
        count(HAS_NO_CODE_YET, -1);
        settle(state, fate, code, (Watch){watch->interpret, shape.hash, watch->between_looks});
    }
    return state->evalfunc(state, context, is_null);
}

static Datum evaluate_and_watch(ExprState *state, ExprContext *context, bool *is_null) {
    if (unlikely(--COUNTDOWN(state) < 0)) return look_again(state, context, is_null);
    return ((Watch *)state->evalfunc_private)->interpret(state, context, is_null);
}

static pg_noinline Datum look_first(ExprState *state, ExprContext *context, bool *is_null,
                                    bool waits) {
    Shape shape = {0};
    ExprStateEvalFunc code = NULL;
    Fate fate = describe(state, context, &shape);
    if (fate == RUNS_AS_CODE)
        fate = (waits ? wait_for_code : look_up)(&shape, memory_of(state), &code);
    if (fate == HAS_NO_CODE_YET && is_worth_a_look(shape.hash, FIRST_LOOK)) ask_for_code(&shape);
    settle(state, fate, code, (Watch){state->evalfunc_private, shape.hash, FIRST_LOOK});
    return state->evalfunc(state, context, is_null);
}

static Datum evaluate_and_count(ExprState *state, ExprContext *context, bool *is_null) {
    if (unlikely(--COUNTDOWN(state) < 0)) return look_first(state, context, is_null, false);
    return ((ExprStateEvalFunc)state->evalfunc_private)(state, context, is_null);
}

static bool must_wait(const ExprState *state) {
    return isojit_settings.wait && !(state->parent->state->es_jit_flags & IS_ONLY_OFFERED);
}

// The interpreter's own first call would check the same, but would then remove the counter.
static Datum evaluate_first(ExprState *state, ExprContext *context, bool *is_null) {
    CheckExprStillValid(state, context);
    tally_evaluated(state->parent->state);
    if (unlikely(must_wait(state))) return look_first(state, context, is_null, true);
    // For a lone column or constant the interpreter has a shortcut, which code cannot beat.
    const bool has_shortcut = state->steps_len <= 2 && !(state->flags & EEO_FLAG_DIRECT_THREADED);
    const ExprStateEvalFunc interpret = (ExprStateEvalFunc)state->evalfunc_private;
    state->evalfunc = has_shortcut ? interpret : evaluate_and_count;
    COUNTDOWN(state) = FIRST_LOOK;
    return interpret(state, context, is_null);
}

static bool refuse(const char *reason) {
    static bool has_refused;
    if (!has_refused)
        ereport(LOG_SERVER_ONLY, errmsg("isojit: queries are interpreted, because %s", reason),
                errhidestmt(true));
    has_refused = true;
    return false;
}

static bool compile_expression(ExprState *state) {
    if (unlikely(!IsUnderPostmaster)) return refuse("single-user mode has no background workers");
    if (unlikely(!worker_state)) return refuse("isojit is not in shared_preload_libraries");
    begin_tally(state->parent->state);
    // It leaves the interpreter's entry in `evalfunc_private`, which it does not read again.
    ExecReadyInterpretedExpr(state);
    state->evalfunc = evaluate_first;
    return true;
}

// Code is released with its expression's memory.
static void release_context(JitContext *context) {}

static void reset_after_error(void) {}

void _PG_jit_provider_init(JitProviderCallbacks *callbacks) {
    callbacks->compile_expr = compile_expression;
    callbacks->release_context = release_context;
    callbacks->reset_after_error = reset_after_error;
}

static planner_hook_type next_planner;
static const struct config_generic *cost_setting;

static PlannedStmt *plan(Query *query, const char *text, int options,
                         ParamListInfo parameters SINCE_19(, ExplainState *explain)) {
    PlannedStmt *planned = (next_planner ? next_planner : standard_planner)(
        query, text, options, parameters SINCE_19(, explain));
    if (jit_enabled && jit_expressions && planned->jitFlags == PGJIT_NONE &&
        cost_setting->source == PGC_S_DEFAULT) {
        planned->jitFlags =
            PGJIT_PERFORM | PGJIT_EXPR | IS_ONLY_OFFERED | (jit_tuple_deforming ? PGJIT_DEFORM : 0);
    }
    return planned;
}

void offer_all_queries(void) {
    cost_setting = find_setting("jit_above_cost");
    next_planner = planner_hook;
    planner_hook = plan;
}
