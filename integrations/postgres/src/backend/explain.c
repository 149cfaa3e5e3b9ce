#include "explain.h"
// The others need that one first.
#include <commands/explain.h>
#include <executor/executor.h>
#include <jit/jit.h>
#include <tcop/tcopprot.h>
#include <utils/memutils.h>

#if PG_VERSION_NUM >= 180000
#include <commands/explain_format.h>
#include <commands/explain_state.h>
#elif PG_VERSION_NUM < 170000
#include <utils/resowner_private.h>
#endif

// The server adds up its parallel workers' `JitInstrumentation`, and has no room for a provider's
// own figures. So its functions are the expressions that ran as code, and the nanoseconds of its
// generation are all that were evaluated.
#if PG_VERSION_NUM >= 160000
#define EVALUATED(figures) ((figures).generation_counter.ticks)
#else
#define EVALUATED(figures) ((figures).generation_counter.tv_nsec)
#endif

void begin_tally(EState *query) {
    if (likely(!query->es_instrument) || query->es_jit) return;
    query->es_jit_flags |= PGJIT_OPT3 | PGJIT_INLINE;
#if PG_VERSION_NUM >= 170000
    query->es_jit = MemoryContextAllocZero(query->es_query_cxt, sizeof(JitContext));
#else
    // After an error the owner frees it, and the query's memory may be gone by then.
    ResourceOwnerEnlargeJIT(CurrentResourceOwner);
    query->es_jit = MemoryContextAllocZero(TopMemoryContext, sizeof(JitContext));
    query->es_jit->resowner = CurrentResourceOwner;
    ResourceOwnerRememberJIT(CurrentResourceOwner, PointerGetDatum(query->es_jit));
#endif
}

void tally_evaluated(EState *query) {
    if (unlikely(query->es_jit)) EVALUATED(query->es_jit->instr)++;
}

void tally_as_code(EState *query) {
    if (query->es_jit) query->es_jit->instr.created_functions++;
}

// Like the server's own figures of the JIT, it is left out with `COSTS OFF`.
static void print_tally(ExplainState *out, const EState *query) {
    if (!out->analyze || !out->costs || !(query->es_jit_flags & PGJIT_PERFORM)) return;
    JitInstrumentation all = {0};
    if (query->es_jit) InstrJitAgg(&all, &query->es_jit->instr);
    if (query->es_jit_worker_instr) InstrJitAgg(&all, query->es_jit_worker_instr);
    const int64 as_code = (int64)all.created_functions;
    ExplainPropertyInteger("Expressions Run as Code", NULL, as_code, out);
    ExplainPropertyInteger("Expressions Interpreted", NULL, EVALUATED(all) - as_code, out);
}

#if PG_VERSION_NUM >= 180000
static explain_per_plan_hook_type next_per_plan;
static explain_per_node_hook_type next_per_node;
// Only the hook for nodes gets at the query. No other query runs between it and that for the plan.
static const EState *printed;

static void after_node(PlanState *node, List *ancestors, const char *relationship, const char *name,
                       ExplainState *out) {
    if (next_per_node) next_per_node(node, ancestors, relationship, name, out);
    printed = node->state;
}

static void after_plan(PlannedStmt *plan, IntoClause *into, ExplainState *out, const char *text,
                       ParamListInfo parameters, QueryEnvironment *environment) {
    print_tally(out, printed);
    if (next_per_plan) next_per_plan(plan, into, out, text, parameters, environment);
}

void hook_into_explain(void) {
    next_per_plan = explain_per_plan_hook;
    next_per_node = explain_per_node_hook;
    explain_per_plan_hook = after_plan;
    explain_per_node_hook = after_node;
}
#else
// The `EXPLAIN` that is under way. Its query is the one with that very text.
typedef struct Explaining {
    ExplainState *out;
    const char *text;
} Explaining;

static ExplainOneQuery_hook_type next_explain;
static ExecutorEnd_hook_type next_end;
static Explaining explaining;

#if PG_VERSION_NUM < 170000
// Here a hook takes the place of the server's planning and timing, which it must do itself.
static void standard_ExplainOneQuery(Query *query, int options, IntoClause *into, ExplainState *out,
                                     const char *text, ParamListInfo parameters,
                                     QueryEnvironment *environment) {
    const BufferUsage buffers_before = pgBufferUsage;
    BufferUsage buffers = {0};
    instr_time began, planning;
    INSTR_TIME_SET_CURRENT(began);
    PlannedStmt *plan = pg_plan_query(query, text, options, parameters);
    INSTR_TIME_SET_CURRENT(planning);
    INSTR_TIME_SUBTRACT(planning, began);
    BufferUsageAccumDiff(&buffers, &pgBufferUsage, &buffers_before);
    ExplainOnePlan(plan, into, out, text, parameters, environment, &planning,
                   out->buffers ? &buffers : NULL);
}
#endif

static void explain(Query *query, int options, IntoClause *into, ExplainState *out,
                    const char *text, ParamListInfo parameters, QueryEnvironment *environment) {
    const Explaining outer = explaining;
    explaining = (Explaining){out, text};
    PG_TRY();
    {
        (next_explain ? next_explain : standard_ExplainOneQuery)(query, options, into, out, text,
                                                                 parameters, environment);
    }
    PG_FINALLY();
    {
        explaining = outer;
    }
    PG_END_TRY();
}

// The server ends the query after it has printed the plan, and before it closes the plan's group.
static void end_query(QueryDesc *query) {
    if (unlikely(explaining.out) && query->sourceText == explaining.text)
        print_tally(explaining.out, query->estate);
    (next_end ? next_end : standard_ExecutorEnd)(query);
}

void hook_into_explain(void) {
    next_explain = ExplainOneQuery_hook;
    next_end = ExecutorEnd_hook;
    ExplainOneQuery_hook = explain;
    ExecutorEnd_hook = end_query;
}
#endif
