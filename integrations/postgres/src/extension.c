// What PostgreSQL calls when it loads the library, and as it sets up shared memory.

#include "versions.h"
// The others need that one first.
#include <jit/jit.h>
#include <miscadmin.h>
#include <storage/ipc.h>
#include <storage/lwlock.h>
#include <storage/shmem.h>

#include "backend/explain.h"
#include "backend/provider.h"
#include "settings.h"
#include "shared/board.h"
#include "shared/store.h"
#include "statistics.h"
#include "worker/worker.h"

PG_MODULE_MAGIC;

#ifdef PG_HAVE_ATOMIC_U64_SIMULATION
#error "isojit needs atomic operations on 64 bits, which take no lock and begin as zeros"
#endif

static shmem_request_hook_type next_request;
static shmem_startup_hook_type next_startup;

static size_t shared_size(void) {
    return CACHELINEALIGN(statistics_size()) + CACHELINEALIGN(board_size()) + store_size();
}

static void request(void) {
    if (next_request) next_request();
    RequestAddinShmemSpace(shared_size());
}

// The segment is fresh from the kernel, so it is all zeros, and takes memory only as it is used.
static void start_up(void) {
    if (next_startup) next_startup();
    bool found;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    char *memory = ShmemInitStruct("isojit", shared_size(), &found);
    attach_statistics(memory);
    memory += CACHELINEALIGN(statistics_size());
    attach_board(memory);
    attach_store(memory + CACHELINEALIGN(board_size()));
    if (!found) reset_statistics();
    LWLockRelease(AddinShmemInitLock);
}

PGDLLEXPORT void _PG_init(void);

void _PG_init(void) {
    if (!process_shared_preload_libraries_in_progress) return;
    define_settings();
    next_request = shmem_request_hook;
    next_startup = shmem_startup_hook;
    shmem_request_hook = request;
    shmem_startup_hook = start_up;
    if (strcmp(jit_provider, "isojit") != 0) {
        ereport(LOG, errmsg("isojit: it does nothing, because jit_provider is not 'isojit'"));
        return;
    }
    if (!jit_enabled)
        ereport(LOG, errmsg("isojit: it does nothing until jit is on"),
                errhint("Set jit = on in postgresql.conf, or in a session."));
    offer_all_queries();
    hook_into_explain();
    register_worker();
}
