// The extension's SQL functions.

#include "versions.h"
// The others need that one first.
#include <access/htup_details.h>
#include <utils/tuplestore.h>
#include <funcapi.h>
#include <miscadmin.h>
#include <utils/builtins.h>
#include <utils/timestamp.h>
#include <utils/wait_event.h>

#include "shared/board.h"
#include "shared/store.h"
#include "statistics.h"

// A worker that takes longer than this to give the pool's status counts as away.
enum { STATUS_PATIENCE_MS = 5000 };

static void require_preloading(void) {
    if (worker_state) return;
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("isojit must be loaded through shared_preload_libraries"));
}

static Datum number(int counter) { return Int64GetDatum(counted(counter)); }

static Datum milliseconds(uint64 nanoseconds) { return Float8GetDatum((double)nanoseconds / 1e6); }

// A database whose extension has not been updated declares only the first columns.
PG_FUNCTION_INFO_V1(pg_stat_isojit);
Datum pg_stat_isojit(PG_FUNCTION_ARGS) {
    require_preloading();
    const StoreUsage usage = store_usage();
    Datum values[] = {number(COUNT_SUBMITTED),
                      number(COUNT_COMPILED),
                      number(COUNT_FAILED),
                      number(COUNT_CANCELLED),
                      milliseconds(counted(COUNT_QUEUE_NS)),
                      milliseconds(counted(COUNT_COMPILE_NS)),
                      Int64GetDatum(usage.code_bytes),
                      TimestampTzGetDatum(time_of_reset()),
                      number(RUNS_AS_CODE),
                      number(HAS_NO_CODE_YET),
                      number(HAS_FAILED),
                      number(HAS_UNKNOWN_STEP),
                      number(IS_TOO_LARGE),
                      number(CANNOT_HAVE_CODE),
                      Int64GetDatum(usage.shapes),
                      number(COUNT_EVICTIONS),
                      Int64GetDatum(usage.used_bytes),
                      Int64GetDatum(usage.size)};
    bool nulls[lengthof(values)] = {0};
    TupleDesc row;
    if (get_call_result_type(fcinfo, NULL, &row) != TYPEFUNC_COMPOSITE ||
        row->natts > (int)lengthof(values))
        elog(ERROR, "pg_stat_isojit is not declared as this library expects");
    PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(row, values, nulls)));
}

PG_FUNCTION_INFO_V1(pg_stat_isojit_reset);
Datum pg_stat_isojit_reset(PG_FUNCTION_ARGS) {
    require_preloading();
    reset_statistics();
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(isojit_empty_store);
Datum isojit_empty_store(PG_FUNCTION_ARGS) {
    require_preloading();
    empty_store();
    wake_worker();
    PG_RETURN_VOID();
}

static void add_shape(ReturnSetInfo *rows, const Found *found) {
    static const char *const STATES[] = {"absent", "compiling", "compiled", "failed"};
    const Record *record = &found->record;
    char *reason = record->state == SHAPE_FAILED ? palloc(record->bytes) : NULL;
    if (reason && !copy_contents(found, reason)) return;
    const char *bundle = reason ? reason + strlen(reason) + 1 : "";
    Datum values[] = {CStringGetTextDatum(psprintf("%016llx", (unsigned long long)record->hash)),
                      CStringGetTextDatum(STATES[record->state]),
                      Int64GetDatum((int64)found->uses),
                      milliseconds(record->compile_ns),
                      Int64GetDatum(record->code_bytes),
                      CStringGetTextDatum(reason ? reason : ""),
                      CStringGetTextDatum(bundle)};
    const bool is_unfinished = record->state == SHAPE_COMPILING;
    bool nulls[] = {false, false, false, is_unfinished, !record->code_bytes, !reason, !*bundle};
    tuplestore_putvalues(rows->setResult, rows->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(pg_stat_isojit_shapes);
Datum pg_stat_isojit_shapes(PG_FUNCTION_ARGS) {
    require_preloading();
    InitMaterializedSRF(fcinfo, 0);
    for (int slot = 0; slot < slot_count(); slot++) {
        CHECK_FOR_INTERRUPTS();
        const Found found = read_slot(slot);
        if (found.record.state != SHAPE_ABSENT)
            add_shape((ReturnSetInfo *)fcinfo->resultinfo, &found);
    }
    PG_RETURN_VOID();
}

static bool copy_status(uint32 wanted, char *out) {
    if ((int32)(pg_atomic_read_u32(&worker_state->statuses_given) - wanted) < 0) return false;
    // The barriers keep the copy between the two readings of the version.
    pg_read_barrier();
    const uint32 version = pg_atomic_read_u32(&worker_state->status_version);
    pg_read_barrier();
    strlcpy(out, worker_state->status, STATUS_BYTES);
    pg_read_barrier();
    return version % 2 == 0 && version == pg_atomic_read_u32(&worker_state->status_version);
}

// Null says that the pool is away.
PG_FUNCTION_INFO_V1(pg_stat_isojit_pool);
Datum pg_stat_isojit_pool(PG_FUNCTION_ARGS) {
    require_preloading();
    char *json = palloc(STATUS_BYTES);
    const uint32 wanted = pg_atomic_add_fetch_u32(&worker_state->statuses_wanted, 1);
    wake_worker();
    for (int waited = 0; !copy_status(wanted, json); waited++) {
        if (!worker_state->latch || waited == STATUS_PATIENCE_MS) PG_RETURN_NULL();
        WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 1, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
    if (!*json) PG_RETURN_NULL();
    return DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
}
