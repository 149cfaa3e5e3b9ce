#include "client.h"

#include <postgres.h>
// The others need that one first.
#include <miscadmin.h>
#include <storage/fd.h>
#include <storage/latch.h>
#include <sys/eventfd.h>
#include <utils/wait_event.h>

#include "protocol.h"
#include "settings.h"

// What a client holds during a lease, with `wakeup`, its log and a bundle's file. PostgreSQL would
// otherwise use them for tables.
enum { DESCRIPTORS = 15 };
// The code generator does not heed a cancel. Its isolate is replaced in less time than this.
enum { CANCEL_GRACE_NS = 50 * 1000 * 1000 };

_Atomic uint64_t isojit_tasks_resolved;
static isojit_client *client;
static int wakeup = -1;

// On the library's thread, which must not call PostgreSQL.
static void on_resolved(void *data, const isojit_ticket *ticket) {
    // Release, for `tasks_resolved`.
    atomic_fetch_add_explicit(&isojit_tasks_resolved, 1, memory_order_release);
    eventfd_write(wakeup, 1);
}

static bool reserve_descriptors(void) {
    static int reserved;
    while (reserved < DESCRIPTORS && AcquireExternalFD()) reserved++;
    if (reserved == DESCRIPTORS && wakeup < 0) wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup >= 0) return true;
    for (; reserved > 0; reserved--) ReleaseExternalFD();
    return false;
}

// A log that cannot be written costs no query its code.
static void add_event_log(isojit_builder *builder, char *directory) {
    // Process ids come round again.
    char *path = psprintf("%s/%lld-%d.jsonl", directory, (long long)MyStartTime, MyProcPid);
    isojit_event_log *log = NULL;
    // If this fails, the next call says why.
    MakePGDirectory(directory);
    if (isojit_event_log_create(path, strlen(path), &log) || isojit_builder_event_log(builder, log))
        ereport(LOG_SERVER_ONLY, errmsg("isojit keeps no log: %s", isojit_error_message(NULL)));
    isojit_event_log_free(log);
    pfree(path);
}

static isojit_status start_client(void) {
    const char *bundles = isojit_settings.bundle_directory;
    isojit_isolate *pool = NULL;
    isojit_builder *builder = NULL;
    isojit_status status = isojit_isolate_pool(ISOJIT_LITERAL(POOL_SOCKET), &pool);
    if (!status) status = isojit_builder_new(pool, &builder);
    if (!status) status = isojit_builder_identity(builder, ISOJIT_LITERAL(ISOLATE_IDENTITY));
    if (!status) status = isojit_builder_set(builder, ISOJIT_OPTION_LAZY_START, 1);
    if (!status) status = isojit_builder_set(builder, ISOJIT_OPTION_DETAILED_SUMMARIES, 1);
    if (!status) status = isojit_builder_set(builder, ISOJIT_OPTION_CANCEL_GRACE, CANCEL_GRACE_NS);
    if (!status && *bundles) status = isojit_builder_diagnostics(builder, bundles, strlen(bundles));
    if (!status && *isojit_settings.event_log_directory)
        add_event_log(builder, isojit_settings.event_log_directory);
    if (!status) status = isojit_client_start(builder, &client);
    isojit_builder_free(builder);
    isojit_isolate_free(pool);
    return status;
}

static uint64_t limit(int setting, uint64_t unit) {
    return setting ? (uint64_t)setting * unit : ISOJIT_UNLIMITED;
}

isojit_status submit_task(isojit_task *task, uint32_t tier, isojit_ticket **ticket,
                          const char **trouble) {
    if (!reserve_descriptors()) {
        *trouble = "the backend has too few file descriptors to spare";
        return ISOJIT_ERROR_UNAVAILABLE;
    }
    const Settings *settings = &isojit_settings;
    isojit_status status = client ? ISOJIT_OK : start_client();
    if (!status) status = isojit_task_tier(task, tier);
    if (!status) status = isojit_task_deadline(task, limit(settings->timeout_ms, 1000000));
    if (!status) status = isojit_task_memory_limit(task, limit(settings->memory_limit_kb, 1024));
    if (!status) status = isojit_client_submit(client, task, ticket);
    if (!status) status = isojit_ticket_on_resolved(*ticket, on_resolved, NULL, NULL);
    if (status) *trouble = isojit_error_message(NULL);
    return status;
}

void wait_for_any_task(long milliseconds) {
    const int events = WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH |
                       (milliseconds < 0 ? 0 : WL_TIMEOUT);
    // Whatever else waits on the latch may have reset it since an interrupt came.
    CHECK_FOR_INTERRUPTS();
    WaitLatchOrSocket(MyLatch, events, wakeup, milliseconds, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    eventfd_t ignored;
    eventfd_read(wakeup, &ignored);
    CHECK_FOR_INTERRUPTS();
}
