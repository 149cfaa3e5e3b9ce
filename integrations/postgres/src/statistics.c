#include "statistics.h"

#include <postgres.h>
// The others need that one first.
#include <funcapi.h>
#include <isojit.h>
#include <miscadmin.h>
#include <storage/ipc.h>
#include <storage/lwlock.h>
#include <storage/shmem.h>
#include <utils/builtins.h>
#include <utils/timestamp.h>

#include "protocol.h"

typedef struct Shared {
    pg_atomic_uint64 counters[COUNTERS];
    pg_atomic_uint64 reset_at;
} Shared;

static Shared *shared;
static shmem_request_hook_type next_request;
static shmem_startup_hook_type next_startup;

static void request(void) {
    if (next_request) next_request();
    RequestAddinShmemSpace(sizeof *shared);
}

static void start_up(void) {
    if (next_startup) next_startup();
    bool found;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    shared = ShmemInitStruct("isojit", sizeof *shared, &found);
    if (!found) {
        for (int i = 0; i < COUNTERS; i++) pg_atomic_init_u64(&shared->counters[i], 0);
        pg_atomic_init_u64(&shared->reset_at, GetCurrentTimestamp());
    }
    LWLockRelease(AddinShmemInitLock);
}

void request_statistics(void) {
    next_request = shmem_request_hook;
    next_startup = shmem_startup_hook;
    shmem_request_hook = request;
    shmem_startup_hook = start_up;
}

void count(Counter counter, int64_t amount) {
    pg_atomic_fetch_add_u64(&shared->counters[counter], amount);
}

static void require_preloading(void) {
    if (shared) return;
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("isojit must be loaded through shared_preload_libraries"));
}

PG_FUNCTION_INFO_V1(pg_stat_isojit);
Datum pg_stat_isojit(PG_FUNCTION_ARGS) {
    require_preloading();
    TupleDesc row;
    if (get_call_result_type(fcinfo, NULL, &row) != TYPEFUNC_COMPOSITE ||
        row->natts != COUNTERS + 1)
        elog(ERROR, "pg_stat_isojit is not declared as this library expects");
    Datum values[COUNTERS + 1];
    bool nulls[COUNTERS + 1] = {0};
    for (int i = 0; i < COUNTERS; i++) {
        const int64 value = (int64)pg_atomic_read_u64(&shared->counters[i]);
        const bool is_time = i == COUNT_QUEUE_NS || i == COUNT_COMPILE_NS;
        values[i] = is_time ? Float8GetDatum((double)value / 1e6) : Int64GetDatum(value);
    }
    values[COUNTERS] = TimestampTzGetDatum((TimestampTz)pg_atomic_read_u64(&shared->reset_at));
    PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(row, values, nulls)));
}

PG_FUNCTION_INFO_V1(pg_stat_isojit_reset);
Datum pg_stat_isojit_reset(PG_FUNCTION_ARGS) {
    require_preloading();
    for (int i = 0; i < COUNT_CODE_BYTES; i++) pg_atomic_write_u64(&shared->counters[i], 0);
    pg_atomic_write_u64(&shared->reset_at, GetCurrentTimestamp());
    PG_RETURN_VOID();
}

// It is called by the library, so it must not raise an error.
static void keep_status(void *place, const char *json, size_t length) {
    char *copy = palloc_extended(length + 1, MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO);
    *(char **)place = copy ? memcpy(copy, json, length) : NULL;
}

PG_FUNCTION_INFO_V1(pg_stat_isojit_pool);
Datum pg_stat_isojit_pool(PG_FUNCTION_ARGS) {
    require_preloading();
    char *json = NULL;
    // Null says that the pool is away.
    if (isojit_pool_status_json_of(ISOJIT_LITERAL(POOL_SOCKET), keep_status, (void *)&json) != ISOJIT_OK)
        PG_RETURN_NULL();
    if (!json) ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
    return DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
}
