#include "worker.h"

#include <postgres.h>
// The others need that one first.
#include <fcntl.h>
#include <fmgr.h>
#include <lib/stringinfo.h>
#include <miscadmin.h>
#include <postmaster/bgworker.h>
#include <postmaster/interrupt.h>
#include <signal.h>
#include <storage/ipc.h>
#include <storage/latch.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utils/guc.h>
#include <utils/wait_event.h>

#include "protocol.h"
#include "settings.h"

// It is 0 once the process has been reaped.
static volatile pid_t pool;

// Isolates die with their pool, and come to this process. A signal handler may call this.
static void end_pool(void) {
    if (pool > 0) kill(pool, SIGKILL);
    pool = 0;
    while (wait(NULL) > 0 || errno == EINTR) {
    }
    unlink(POOL_SOCKET);
}

static void end_pool_at_exit(int code, Datum unused) { end_pool(); }

// The status tells the postmaster that shared memory was not left in good order.
static void quit_at_once(SIGNAL_ARGS) {
    end_pool();
    _exit(2);
}

// In the child, which has the cluster's shared memory until it runs the program.
static void become_pool(pid_t worker, int log, char *const *arguments) {
    // Signals for the worker go to its whole group.
    setpgid(0, 0);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != worker) _exit(1);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    // Among them are the pipes whose closing the postmaster and the logger wait for.
    closefrom(STDERR_FILENO + 1);
    pqsignal(SIGQUIT, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(arguments[0], arguments);
    fprintf(stderr, "cannot run %s: %m\n", arguments[0]);
    _exit(1);
}

// Returns the pipe to which the pool writes its messages.
static int start_pool(void) {
    char *arguments[12] = {psprintf("%s/isojitd", pkglib_path), "pool", "--quiet",
                           ("--socket=" POOL_SOCKET), psprintf("--sandbox=%s", sandbox_name())};
    int next = 5, ends[2];
    if (isojit_settings.isolates)
        arguments[next++] = psprintf("--isolates=%d", isojit_settings.isolates);
    arguments[next++] = "--";
    arguments[next] = psprintf("%s/isojit-postgres", pkglib_path);
    if (pipe2(ends, O_CLOEXEC) != 0) ereport(ERROR, errmsg("isojit: cannot make a pipe: %m"));
    const pid_t worker = getpid();
    // So that a handler never runs in the child, or between the fork and the assignment.
    BackgroundWorkerBlockSignals();
    pool = fork();
    if (pool == 0) become_pool(worker, ends[1], arguments);
    BackgroundWorkerUnblockSignals();
    if (pool < 0) ereport(ERROR, errmsg("isojit: cannot start the pool: %m"));
    close(ends[1]);
    return ends[0];
}

// Copies whole lines to the server's log. Returns false once the pool has gone.
static bool copy_messages(int log, StringInfo pending) {
    char bytes[4096];
    const ssize_t length = read(log, bytes, sizeof bytes);
    if (length <= 0) return length < 0 && errno == EINTR;
    for (ssize_t i = 0; i < length; i++) {
        if (bytes[i] != '\n') {
            appendStringInfoChar(pending, bytes[i]);
            continue;
        }
        ereport(LOG, errmsg("%s", pending->data));
        resetStringInfo(pending);
    }
    return true;
}

static bool pool_settings_changed(void) {
    const Settings before = isojit_settings;
    ConfigReloadPending = false;
    ProcessConfigFile(PGC_SIGHUP);
    return before.isolates != isojit_settings.isolates || before.sandbox != isojit_settings.sandbox;
}

// Returns when the pool is to be replaced. If it has died, the worker exits, and the postmaster
// starts another after a second.
static void watch_pool(int log) {
    StringInfoData pending;
    initStringInfo(&pending);
    for (;;) {
        const int events =
            WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH, log,
                              -1, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        // With 0, a stray SIGTERM would end the pool until the server is restarted.
        if (ShutdownRequestPending) proc_exit(1);
        if (ConfigReloadPending && pool_settings_changed()) return;
        if (!(events & WL_SOCKET_READABLE) || copy_messages(log, &pending)) continue;
        int status = 0;
        BackgroundWorkerBlockSignals();
        waitpid(pool, &status, 0);
        pool = 0;
        ereport(LOG, errmsg("isojit: the pool has ended: %s", wait_result_to_str(status)));
        proc_exit(1);
    }
}

PGDLLEXPORT void isojit_worker_main(Datum unused);

void isojit_worker_main(Datum unused) {
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        ereport(ERROR, errmsg("isojit: cannot adopt the pool's orphans: %m"));
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    pqsignal(SIGQUIT, quit_at_once);
    on_proc_exit(end_pool_at_exit, 0);
    for (;;) {
        const int log = start_pool();
        watch_pool(log);
        end_pool();
        close(log);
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
