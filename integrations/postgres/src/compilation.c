#include "compilation.h"

#include <lib/ilist.h>
#include <llvm-c/Core.h>
#include <miscadmin.h>
#include <utils/memutils.h>
#include <utils/timestamp.h>

#include "client.h"
#include "code.h"
#include "protocol.h"
#include "settings.h"
#include "statistics.h"
#include "symbols.h"

typedef enum { OPEN, PENDING, LINKED, FAILED } State;

// After an error its query's memory may go before its JIT context does, so it is not in there.
struct Compilation {
    dlist_node link;
    LLVMJitContext *query;
    State state;
    // These two are for while it is pending.
    isojit_ticket *ticket;
    TimestampTz submitted;
    Code *code;
};

// The latest is first.
static dlist_head compilations = DLIST_STATIC_INIT(compilations);

static Compilation *latest_of(const JitContext *query) {
    dlist_iter at;
    dlist_foreach(at, &compilations) {
        Compilation *compilation = dlist_container(Compilation, link, at.cur);
        if (&compilation->query->base == query) return compilation;
    }
    return NULL;
}

Compilation *open_compilation(LLVMJitContext *query) {
    Compilation *compilation = latest_of(&query->base);
    if (compilation && compilation->state == OPEN) return compilation;
    compilation = MemoryContextAllocZero(TopMemoryContext, sizeof *compilation);
    compilation->query = query;
    dlist_push_head(&compilations, &compilation->link);
    return compilation;
}

bool has_failed_before(const JitContext *query) {
    const Compilation *latest = latest_of(query);
    return latest && latest->state == FAILED;
}

static void add_time(instr_time *counter, uint64 nanoseconds) {
#if PG_VERSION_NUM >= 160000
    const instr_time time = {.ticks = (int64)nanoseconds};
#else
    const instr_time time = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
#endif
    INSTR_TIME_ADD(*counter, time);
}

static void add_time_since(instr_time *counter, instr_time start) {
    instr_time now;
    INSTR_TIME_SET_CURRENT(now);
    INSTR_TIME_ACCUM_DIFF(*counter, now, start);
}

static bool is_named(isojit_string phase, const char *name) {
    return phase.length == strlen(name) && memcmp(phase.text, name, phase.length) == 0;
}

// The compiler's times, for EXPLAIN and for the view.
static void account(JitInstrumentation *times, const isojit_summary *summary) {
    for (size_t i = 0; i < summary->phase_count; i++) {
        const isojit_string phase = summary->phase_names[i];
        instr_time *counter = &times->optimization_counter;
        if (is_named(phase, PHASE_IMPORT)) counter = &times->inlining_counter;
        if (is_named(phase, PHASE_CODEGEN)) counter = &times->emission_counter;
        if (is_named(phase, "parse") || is_named(phase, "verify"))
            counter = &times->generation_counter;
        add_time(counter, summary->phase_ns[i]);
    }
    count(COUNT_QUEUE_NS, (int64)summary->queue_ns);
    count(COUNT_COMPILE_NS, (int64)summary->wall_ns);
}

static void log_failure(const char *outcome, const char *reason, const isojit_summary *summary) {
    // Logging would act on a cancel, in the middle of a change of state.
    HOLD_INTERRUPTS();
    ereport(LOG_SERVER_ONLY, errmsg("isojit: %s: %s", outcome, reason),
            summary && summary->bundle
                ? errdetail("Its bundle is %.*s.", (int)summary->bundle_length, summary->bundle)
                : 0);
    RESUME_INTERRUPTS();
}

// A session says once that the pool is away, and not for every query until it is back.
static bool knows_of_outage;

static void fail(Compilation *compilation, isojit_status status, const char *reason,
                 const isojit_summary *summary) {
    compilation->state = FAILED;
    count(COUNT_FAILED, 1);
    const bool is_outage = status == ISOJIT_ERROR_UNAVAILABLE;
    if (is_outage && knows_of_outage) return;
    knows_of_outage = is_outage;
    log_failure("the query is interpreted", reason, summary);
}

// `isojit-llvm`'s first line of a request. The target is this machine, as for the stock provider.
static const char *header_for(int flags) {
#define HEADER(level, pipeline)                                                               \
    "{\"isojit-llvm\":1,\"relocation\":\"static\",\"code-model\":\"large\",\"level\":" #level \
    ",\"pipeline\":\"" pipeline "\"}\n"
    if (flags & PGJIT_OPT3) return HEADER(3, "default<O3>");
    if (flags & PGJIT_INLINE) return HEADER(0, "function(mem2reg),cgscc(inline),globaldce");
    return HEADER(0, "function(mem2reg)");
#undef HEADER
}

void compilation_submit(Compilation *compilation) {
    if (compilation->state != OPEN) return;
    LLVMJitContext *query = compilation->query;
    const int flags = query->base.flags;
    instr_time start;
    INSTR_TIME_SET_CURRENT(start);
    count(COUNT_SUBMITTED, 1);

    char name[64];
    snprintf(name, sizeof name, "backend %d, module %zu", MyProcPid, query->module_generation);
    isojit_task *task = NULL;
    const char *trouble = make_task(name, header_for(flags), query->module, &task);
    // The stock provider starts a new module if the query goes on to make expressions.
    LLVMDisposeModule(query->module);
    query->module = NULL;
    query->compiled = true;
    isojit_status status = ISOJIT_ERROR_INTERNAL;
    if (!trouble) {
        const uint32_t tier = flags & PGJIT_INLINE ? TIER_INLINED : TIER_PLAIN;
        status = submit_task(task, tier, &compilation->ticket, &trouble);
    }
    isojit_task_free(task);
    compilation->state = PENDING;
    compilation->submitted = GetCurrentTimestamp();
    add_time_since(&query->base.instr.generation_counter, start);
    if (status != ISOJIT_OK) fail(compilation, status, trouble, NULL);
}

void compilation_wait(Compilation *compilation) {
    const int limit = isojit_settings.timeout_ms;
    const TimestampTz end = TimestampTzPlusMilliseconds(compilation->submitted, limit);
    while (compilation_is_pending(compilation)) {
        const long left = limit ? TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end) : -1;
        if (left == 0) return;
        wait_for_any_task(left);
    }
}

static void link_object(Compilation *compilation, const isojit_code *object) {
    instr_time start;
    INSTR_TIME_SET_CURRENT(start);
    const char *trouble = link_code(object->bytes, object->length, find_symbol, &compilation->code);
    add_time_since(&compilation->query->base.instr.emission_counter, start);
    if (trouble) {
        fail(compilation, ISOJIT_ERROR_FAILED, trouble, NULL);
        return;
    }
    compilation->state = LINKED;
    count(COUNT_COMPILED, 1);
    count(COUNT_CODE_BYTES, (int64)code_size(compilation->code));
}

// Takes the task's outcome, if it has one.
static void collect(Compilation *compilation, bool wants_code) {
    isojit_summary summary = {.struct_size = sizeof summary};
    isojit_code object = {.struct_size = sizeof object};
    if (isojit_ticket_summary(compilation->ticket, &summary) != ISOJIT_OK) return;
    account(&compilation->query->base.instr, &summary);
    const isojit_status status = isojit_ticket_check(compilation->ticket, &object);
    if (status != ISOJIT_OK) {
        fail(compilation, status, isojit_error_message(NULL), &summary);
    } else {
        knows_of_outage = false;
        if (summary.bundle) log_failure("a compiler failed", "a second attempt worked", &summary);
        if (wants_code) link_object(compilation, &object);
    }
    isojit_ticket_free(compilation->ticket);
    compilation->ticket = NULL;
}

bool compilation_is_pending(Compilation *compilation) {
    if (compilation->state == PENDING) collect(compilation, true);
    return compilation->state == PENDING;
}

void *compilation_function(const Compilation *compilation, const char *name) {
    return compilation->code ? code_function(compilation->code, name) : NULL;
}

static void release(Compilation *compilation) {
    if (compilation->state == PENDING) collect(compilation, false);
    if (compilation->state == PENDING) count(COUNT_CANCELLED, 1);
    if (compilation->ticket) isojit_ticket_cancel(compilation->ticket, NULL);
    isojit_ticket_free(compilation->ticket);
    if (compilation->code) count(COUNT_CODE_BYTES, -(int64)code_size(compilation->code));
    free_code(compilation->code);
    dlist_delete(&compilation->link);
    pfree(compilation);
}

void release_compilations(const JitContext *query) {
    dlist_mutable_iter at;
    dlist_foreach_modify(at, &compilations) {
        Compilation *compilation = dlist_container(Compilation, link, at.cur);
        if (&compilation->query->base == query) release(compilation);
    }
}
