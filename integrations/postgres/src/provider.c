#include "provider.h"

#include <postgres.h>
// The others need that one first.
#include <executor/execExpr.h>
#include <jit/llvmjit.h>
#include <llvm-c/Core.h>
#include <miscadmin.h>

#include "client.h"
#include "compilation.h"
#include "settings.h"

static JitProviderCallbacks stock;

// An expression that has no code yet. It is in its query's memory.
typedef struct Expression {
    ExprStateEvalFunc interpret;
    Compilation *compilation;
    // What `tasks_resolved` gave when the expression last looked for its code.
    uint64 seen;
    char function[64];
} Expression;

void load_stock_provider(void) {
    void *library;
    JitProviderInit start = (JitProviderInit)load_external_function(
        "$libdir/llvmjit", "_PG_jit_provider_init", true, &library);
    if (lookup_external_function(library, "LLVMDisposeModule") != (void *)LLVMDisposeModule) {
        ereport(ERROR, errmsg("isojit was built with another LLVM than this server's"),
                errhint("Build and install isojit again."));
    }
    start(&stock);
}

static Datum evaluate_meanwhile(ExprState *state, ExprContext *context, bool *is_null);

// Gives the expression its code if that is there, and leaves it to the interpreter if none will
// come.
static Datum look_and_evaluate(ExprState *state, ExprContext *context, bool *is_null) {
    Expression *expression = state->evalfunc_private;
    expression->seen = tasks_resolved();
    if (compilation_is_pending(expression->compilation)) {
        state->evalfunc = evaluate_meanwhile;
        return expression->interpret(state, context, is_null);
    }
    void *code = compilation_function(expression->compilation, expression->function);
    state->evalfunc = code ? (ExprStateEvalFunc)code : expression->interpret;
    return state->evalfunc(state, context, is_null);
}

// This runs for each row, so it makes no call into the library.
static Datum evaluate_meanwhile(ExprState *state, ExprContext *context, bool *is_null) {
    const Expression *expression = state->evalfunc_private;
    if (unlikely(expression->seen != tasks_resolved()))
        return look_and_evaluate(state, context, is_null);
    return expression->interpret(state, context, is_null);
}

// By now the plan has started, so the module has all or most of the query's expressions.
static Datum evaluate_first(ExprState *state, ExprContext *context, bool *is_null) {
    const Expression *expression = state->evalfunc_private;
    CheckExprStillValid(state, context);
    compilation_submit(expression->compilation);
    if (isojit_settings.wait) compilation_wait(expression->compilation);
    return look_and_evaluate(state, context, is_null);
}

static void refuse_once(const char *reason, const char *hint) {
    static bool has_refused;
    if (has_refused) return;
    has_refused = true;
    ereport(LOG_SERVER_ONLY, errmsg("isojit: queries are interpreted, because %s", reason),
            errhint("%s", hint), errhidestmt(true));
}

static bool compile_expression(ExprState *state) {
    if (!stock.compile_expr) {
        refuse_once("the library was not preloaded", "Add isojit to shared_preload_libraries.");
        return false;
    }
    // Making the IR of a large query takes a while too.
    CHECK_FOR_INTERRUPTS();
    EState *query = state->parent->state;
    if (query->es_jit && has_failed_before(query->es_jit)) return false;
    const size_t number = query->es_jit ? query->es_jit->instr.created_functions : 0;
    if (!stock.compile_expr(state) || !query->es_jit) return false;

    // A minor release of PostgreSQL can change this struct, or the names.
    LLVMJitContext *jit = (LLVMJitContext *)query->es_jit;
    Expression *expression = palloc(sizeof *expression);
    snprintf(expression->function, sizeof expression->function, "evalexpr_%zu_%zu",
             jit->module_generation, number);
    if ((size_t)jit->counter != jit->base.instr.created_functions || jit->compiled ||
        !jit->module || !LLVMGetNamedFunction(jit->module, expression->function)) {
        refuse_once("this server's JIT is not as expected", "Build and install isojit again.");
        return false;
    }
    expression->compilation = open_compilation(jit);
    // It leaves the interpreter's entry in `evalfunc_private`, which it does not read again.
    ExecReadyInterpretedExpr(state);
    expression->interpret = (ExprStateEvalFunc)state->evalfunc_private;
    state->evalfunc_private = expression;
    state->evalfunc = evaluate_first;
    return true;
}

static void release_context(JitContext *context) {
    release_compilations(context);
    stock.release_context(context);
}

static void reset_after_error(void) {
    if (stock.reset_after_error) stock.reset_after_error();
}

void _PG_jit_provider_init(JitProviderCallbacks *callbacks) {
    callbacks->compile_expr = compile_expression;
    callbacks->release_context = release_context;
    callbacks->reset_after_error = reset_after_error;
}
