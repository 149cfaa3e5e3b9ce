#include "jobs.h"
// The others need that one first.
#include <utils/memutils.h>
#include <utils/timestamp.h>

#include "../shared/store.h"
#include "../statistics.h"
#include "compilers.h"
#include "complaints.h"
#include "files.h"

// A backend whose request is dropped asks again while its shape stays hot.
enum { MOST_WAITING = 256, MOST_WAITERS = 8, REASON_BYTES = 1024 };
// A shape that fails is tried again after a minute and after ten, since its isolate may only have
// been killed. While no compiler starts, the pauses double.
enum { MOST_FAILURES = 3, FIRST_RETRY_MS = 60000, FIRST_REST_MS = 1000, LONGEST_REST_MS = 60000 };

typedef struct Job {
    Shape shape;
    Terms terms;
    uint32 earlier_failures;
    // Any further backends find out by looking.
    Latch *waiters[MOST_WAITERS];
    TimestampTz accepted_at;
    // Null while it waits.
    isojit_ticket *ticket;
    Instruction instructions[];
} Job;

// In the order in which they are to begin.
static List *waiting;
static List *under_way;
// It is 0 unless the last try to get a compiler has failed.
static int rest_ms;

static Job *job_for(List *jobs, uint64 hash) {
    ListCell *cell;
    foreach (cell, jobs) {
        if (((Job *)lfirst(cell))->shape.hash == hash) return lfirst(cell);
    }
    return NULL;
}

static List *with_job(List *jobs, Job *job, bool is_first) {
    MemoryContext memory = MemoryContextSwitchTo(TopMemoryContext);
    jobs = is_first ? lcons(job, jobs) : lappend(jobs, job);
    MemoryContextSwitchTo(memory);
    return jobs;
}

static Job *new_job(const Request *request) {
    const Record known = find_shape(request->hash).record;
    const TimestampTz now = GetCurrentTimestamp();
    if (known.state == SHAPE_COMPILED || (known.state == SHAPE_FAILED && now < known.retry_at) ||
        list_length(waiting) >= MOST_WAITING ||
        !put_shape(&(Record){.hash = request->hash, .state = SHAPE_COMPILING}, NULL))
        return NULL;
    const size_t bytes = request->count * sizeof(Instruction);
    Job *job = MemoryContextAllocZero(TopMemoryContext, sizeof *job + bytes);
    memcpy(job->instructions, request->instructions, bytes);
    job->shape = (Shape){request->hash, request->count, job->instructions};
    job->terms = request->terms;
    job->earlier_failures = known.failures;
    job->accepted_at = now;
    waiting = with_job(waiting, job, request->waiter != NULL);
    count(COUNT_SUBMITTED, 1);
    return job;
}

void accept_request(const Request *request) {
    Job *job = job_for(under_way, request->hash);
    if (!job) job = job_for(waiting, request->hash);
    if (!job) job = new_job(request);
    if (!job && request->waiter && find_shape(request->hash).record.state != SHAPE_ABSENT)
        SetLatch(request->waiter);
    for (int i = 0; job && i < MOST_WAITERS; i++) {
        if (job->waiters[i] && job->waiters[i] != request->waiter) continue;
        job->waiters[i] = request->waiter;
        break;
    }
}

static void end_job(Job *job, Counter outcome) {
    count(outcome, 1);
    pg_atomic_fetch_add_u64(&worker_state->progress, 1);
    for (int i = 0; i < MOST_WAITERS && job->waiters[i]; i++) SetLatch(job->waiters[i]);
    isojit_ticket_free(job->ticket);
    pfree(job);
}

// It is not the shape's fault, so that is forgotten.
static void end_without_compiler(Job *job, const char *reason) {
    if (!rest_ms) complain(psprintf("queries are interpreted, because %s", reason));
    const TimestampTz now = GetCurrentTimestamp();
    if (now >= (TimestampTz)pg_atomic_read_u64(&worker_state->resting_until)) {
        rest_ms = rest_ms ? Min(2 * rest_ms, LONGEST_REST_MS) : FIRST_REST_MS;
        pg_atomic_write_u64(&worker_state->resting_until,
                            TimestampTzPlusMilliseconds(now, rest_ms));
    }
    remove_shape(job->shape.hash);
    end_job(job, COUNT_FAILED);
}

// The view's text must be valid in any database's encoding.
static void append_printable(StringInfo out, const char *text, size_t length) {
    for (size_t i = 0; i < Min(length, REASON_BYTES); i++)
        appendStringInfoChar(out, (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : ' '));
    appendStringInfoChar(out, 0);
}

static void end_in_failure(Job *job, const char *reason, const isojit_summary *summary) {
    StringInfoData contents;
    initStringInfo(&contents);
    append_printable(&contents, reason, strlen(reason));
    append_printable(&contents, summary->bundle, summary->bundle_length);
    Record record = {.hash = job->shape.hash,
                     .state = SHAPE_FAILED,
                     .bytes = contents.len,
                     .failures = job->earlier_failures + 1,
                     .retry_at = DT_NOEND,
                     .compile_ns = summary->wall_ns};
    if (record.failures < MOST_FAILURES) {
        const int64 pause_ms = (int64)FIRST_RETRY_MS * (record.failures == 1 ? 1 : 10);
        record.retry_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause_ms);
    }
    put_shape(&record, contents.data);
    complain(psprintf("shape %016llx is interpreted: %s%s%.*s", (unsigned long long)record.hash,
                      contents.data, summary->bundle_length ? "; see " : "",
                      (int)summary->bundle_length, summary->bundle_length ? summary->bundle : ""));
    end_job(job, COUNT_FAILED);
}

static bool store_code(const Job *job, const isojit_code *code, const isojit_summary *summary) {
    uint32 entry;
    const size_t bytes = code->length + size_of_shape(&job->shape);
    if (code->length <= sizeof entry || bytes > MaxAllocSize) return false;
    memcpy(&entry, (const char *)code->bytes + code->length - sizeof entry, sizeof entry);
    char *contents = palloc(bytes);
    memcpy(contents, code->bytes, code->length);
    memcpy(contents + code->length, job->instructions, size_of_shape(&job->shape));
    const Record record = {.hash = job->shape.hash,
                           .state = SHAPE_COMPILED,
                           .bytes = bytes,
                           .code_bytes = code->length,
                           .compile_ns = summary->wall_ns};
    return entry < code->length && put_shape(&record, contents);
}

static void conclude(Job *job, isojit_status status, const isojit_code *code) {
    const char *reason = status ? pstrdup(isojit_error_message(NULL)) : NULL;
    if (status && status != ISOJIT_ERROR_FAILED) return end_without_compiler(job, reason);
    rest_ms = 0;
    pg_atomic_write_u64(&worker_state->resting_until, 0);
    isojit_summary summary = {.struct_size = sizeof summary};
    isojit_ticket_summary(job->ticket, &summary);
    const int64 elapsed_ns = (GetCurrentTimestamp() - job->accepted_at) * 1000;
    count(COUNT_QUEUE_NS, Max(elapsed_ns - (int64)summary.wall_ns, 0));
    count(COUNT_COMPILE_NS, (int64)summary.wall_ns);
    for (size_t i = 0; i < summary.warning_count; i++)
        remark_once(pnstrdup(summary.warnings[i].text, summary.warnings[i].length));
    if (summary.bundle_length) remove_old_bundles(job->terms.bundle_directory);
    if (reason) return end_in_failure(job, reason, &summary);
    if (!store_code(job, code, &summary))
        return end_in_failure(job, "its code does not fit in isojit.store_size", &summary);
    if (summary.bundle_length) {
        complain(psprintf("a shape compiled only at the second attempt; see %.*s",
                          (int)summary.bundle_length, summary.bundle));
    }
    end_job(job, COUNT_COMPILED);
}

bool has_jobs_under_way(void) { return under_way != NIL; }

void advance_jobs(void) {
    ListCell *cell;
    foreach (cell, under_way) {
        Job *job = lfirst(cell);
        isojit_code code = {.struct_size = sizeof code};
        const isojit_status status = isojit_ticket_check(job->ticket, &code);
        if (status == ISOJIT_ERROR_PENDING) continue;
        under_way = foreach_delete_current(under_way, cell);
        conclude(job, status, &code);
    }
    // A change of settings waits for the tasks that are under way, and so fails none.
    while (waiting != NIL && list_length(under_way) < compiler_count()) {
        Job *job = linitial(waiting);
        if (under_way != NIL && !can_join(&job->terms)) break;
        waiting = list_delete_first(waiting);
        const char *trouble = NULL;
        job->ticket = submit_shape(&job->shape, &job->terms, &trouble);
        if (job->ticket) {
            under_way = with_job(under_way, job, false);
        } else {
            end_without_compiler(job, trouble);
        }
    }
}
