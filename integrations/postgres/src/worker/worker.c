// The background worker, which alone has compilers and writes the store.

#include "worker.h"

#include "../versions.h"
// The others need that one first.
#include <fcntl.h>
#include <miscadmin.h>
#include <postmaster/bgworker.h>
#include <postmaster/interrupt.h>
#include <signal.h>
#include <storage/ipc.h>
#include <unistd.h>
#include <utils/memutils.h>
#include <utils/wait_event.h>

#include "../shared/store.h"
#include "../statistics.h"
#include "compilers.h"
#include "complaints.h"
#include "jobs.h"

static volatile sig_atomic_t must_quit;

// The usual handler would exit at once. The isolates would then become the postmaster's, if that is
// a container's first process, and it takes an unknown child's death for a crash.
static void on_quit(SIGNAL_ARGS) {
    must_quit = true;
    SetLatch(MyLatch);
}

static void leave(int code, Datum unused) {
    worker_state->latch = NULL;
    stop_compilers();
    count(COUNT_CANCELLED, sweep_store(true));
}

static void heed_signals(void) {
    if (must_quit) {
        stop_compilers();
        // The status tells the postmaster that shared memory was not left in good order.
        _exit(2);
    }
    // With 0, a stray SIGTERM would end the worker until the server is restarted.
    if (ShutdownRequestPending) proc_exit(1);
    if (ConfigReloadPending) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
    }
}

// The kernel may share time among sessions first, and each process of the server leads one. A
// compiler's own priority then counts only within the worker's. This gives false to be tried again.
static bool lower_sessions_priority(void) {
    const int file = open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC);
    if (file < 0) return true;
    const bool is_done = write(file, "19", 2) >= 0 || errno != EAGAIN;
    close(file);
    return is_done;
}

static void take_a_turn(void) {
    static bool is_lowered;
    static uint32 generation;
    if (!is_lowered) is_lowered = lower_sessions_priority();
    if (generation != store_generation()) {
        generation = store_generation();
        sweep_store(false);
    }
    take_requests(accept_request);
    hear_compilers();
    flush_remarks();
    advance_jobs();
    if (!has_jobs_under_way()) start_pool();
    publish_status();
}

PGDLLEXPORT void isojit_worker_main(Datum unused);

void isojit_worker_main(Datum unused) {
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    pqsignal(SIGQUIT, on_quit);
    BackgroundWorkerUnblockSignals();
    before_shmem_exit(leave, 0);
    MemoryContext turn = AllocSetContextCreate(TopMemoryContext, "isojit", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(turn);
    pg_atomic_write_u64(&worker_state->resting_until, 0);
    worker_state->latch = MyLatch;
    for (;;) {
        ResetLatch(MyLatch);
        heed_signals();
        take_a_turn();
        MemoryContextReset(turn);
        const int descriptor = compilers_descriptor();
        const int readable = descriptor == PGINVALID_SOCKET ? 0 : WL_SOCKET_READABLE;
        WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | readable, descriptor, -1,
                          PG_WAIT_EXTENSION);
    }
}

void register_worker(void) {
    BackgroundWorker worker = {.bgw_name = "isojit pool",
                               .bgw_type = "isojit pool",
                               .bgw_flags = BGWORKER_SHMEM_ACCESS,
                               .bgw_start_time = BgWorkerStart_PostmasterStart,
                               .bgw_restart_time = 1,
                               .bgw_library_name = "isojit",
                               .bgw_function_name = "isojit_worker_main"};
    RegisterBackgroundWorker(&worker);
}
