#include "compilers.h"
// The others need that one first.
#include <dlfcn.h>
#include <miscadmin.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "../isolate/protocol.h"
#include "../settings.h"
#include "complaints.h"
#include "files.h"
#include "module.h"

// Every process of a cluster works in its data directory, whose own path may be too long for a
// socket's address. Base backups leave that folder out.
#define POOL_SOCKET "/proc/self/cwd/pg_stat_tmp/isojit.sock"
#define MILLISECOND UINT64CONST(1000000)

// Compilers get only the time that queries leave. So the time-out limits their CPU time, and the
// clock only ends one that is stuck.
enum { DEADLINE_IN_TIMEOUTS = 10, START_TIMEOUT_MS = 600000 };
enum { CORES_A_COMPILER = 8, MOST_COMPILERS_BY_DEFAULT = 4 };

static isojit_pool *pool;
static char *pool_trouble;
static int pool_isolates;
static int pool_sandbox;
static isojit_client *client;
static char client_bundles[MAXPGPATH];

int compiler_count(void) {
    if (isojit_settings.isolates) return isojit_settings.isolates;
    return Min(1 + get_nprocs() / CORES_A_COMPILER, MOST_COMPILERS_BY_DEFAULT);
}

static bool pool_is_as_set(void) {
    return pool && pool_isolates == compiler_count() && pool_sandbox == isojit_settings.sandbox;
}

static void stop_client(void) {
    isojit_client_free(client);
    client = NULL;
}

// It reaps the isolates, so that the postmaster never hears of them.
void stop_compilers(void) {
    if (pool) isojit_pool_shutdown(pool, 0);
    stop_client();
    isojit_pool_free(pool);
    pool = NULL;
}

void start_pool(void) {
    if (pool_is_as_set()) return;
    stop_compilers();
    pool_isolates = compiler_count();
    pool_sandbox = isojit_settings.sandbox;
    const uint64 options[][2] = {{ISOJIT_POOL_OPTION_ISOLATES, pool_isolates},
                                 {ISOJIT_POOL_OPTION_WARM, 1},
                                 {ISOJIT_POOL_OPTION_ADOPT_ORPHANS, 1},
                                 {ISOJIT_POOL_OPTION_START_TIMEOUT, START_TIMEOUT_MS * MILLISECOND},
                                 {ISOJIT_POOL_OPTION_STALL_LIMIT, START_TIMEOUT_MS * MILLISECOND}};
    const char *program = psprintf("%s/isojit-postgres", pkglib_path);
    isojit_isolate *isolate = NULL;
    isojit_pool_builder *builder = NULL;
    isojit_status status = isojit_isolate_command(program, strlen(program), &isolate);
    if (!status) status = isojit_pool_builder_new(ISOJIT_LITERAL(POOL_SOCKET), isolate, &builder);
    for (size_t i = 0; i < lengthof(options) && !status; i++)
        status = isojit_pool_builder_set(builder, options[i][0], options[i][1]);
    if (!status) status = isojit_pool_builder_sandbox(builder, pool_sandbox);
    // The isolate may need it to find its LLVM.
    if (!status)
        status = isojit_pool_builder_sandbox_env(builder, ISOJIT_LITERAL("LD_LIBRARY_PATH"));
    if (!status) status = isojit_pool_start(builder, &pool);
    if (status) pool_trouble = pstrdup(isojit_error_message(NULL));
    isojit_pool_builder_free(builder);
    isojit_isolate_free(isolate);
}

// With manual dispatch, callbacks run on the worker's own thread. But an error must not jump over
// the library's frames, so they do not call the server.
static void on_message(void *data, isojit_log_level level, const char *text, size_t length) {
    // The worker reports failures itself, and can say more.
    if (memmem(text, length, "confined", strlen("confined"))) remark_later(text, length);
}

// All of the server's processes are forks of the postmaster, so they have one address for a symbol.
static void find_symbol(void *data, isojit_compilation compilation, uint32_t kind, const void *name,
                        size_t length, isojit_reply reply) {
    char *terminated = strndup(name, length);
    const uint64 address = terminated ? (uintptr_t)dlsym(RTLD_DEFAULT, terminated) : 0;
    free(terminated);
    isojit_reply_append(reply, &address, sizeof address);
}

static isojit_status start_client(const char *bundles) {
    const uint64 options[][2] = {{ISOJIT_OPTION_ISOLATES, pool_isolates},
                                 {ISOJIT_OPTION_LAZY_START, 1},
                                 {ISOJIT_OPTION_MANUAL_DISPATCH, 1},
                                 {ISOJIT_OPTION_SPIN, 0},
                                 {ISOJIT_OPTION_CANCEL_GRACE, 0},
                                 {ISOJIT_OPTION_START_TIMEOUT, START_TIMEOUT_MS * MILLISECOND},
                                 {ISOJIT_OPTION_PROBLEM_LIMIT, PG_INT32_MAX},
                                 {ISOJIT_OPTION_BUNDLE_LIMIT, BUNDLE_BYTES}};
    isojit_isolate *isolate = NULL;
    isojit_builder *builder = NULL;
    isojit_status status = isojit_isolate_pool(ISOJIT_LITERAL(POOL_SOCKET), &isolate);
    if (!status) status = isojit_builder_new(isolate, &builder);
    for (size_t i = 0; i < lengthof(options) && !status; i++)
        status = isojit_builder_set(builder, options[i][0], options[i][1]);
    if (!status) status = isojit_builder_identity(builder, ISOJIT_LITERAL(ISOLATE_IDENTITY));
    if (!status) status = isojit_builder_sandbox(builder, pool_sandbox);
    if (!status) status = isojit_builder_log(builder, on_message, NULL, NULL);
    if (!status && *bundles) status = isojit_builder_diagnostics(builder, bundles, strlen(bundles));
    if (!status) status = isojit_client_start(builder, &client);
    strlcpy(client_bundles, bundles, sizeof client_bundles);
    isojit_builder_free(builder);
    isojit_isolate_free(isolate);
    return status;
}

bool can_join(const Terms *terms) {
    return client && pool_is_as_set() && strcmp(terms->bundle_directory, client_bundles) == 0;
}

// Once an upgrade has replaced the server's files, their bitcode is no longer this server's.
static bool server_is_as_installed(void) {
    struct stat running, installed;
    return stat("/proc/self/exe", &running) == 0 && stat(my_exec_path, &installed) == 0 &&
           running.st_ino == installed.st_ino && running.st_dev == installed.st_dev;
}

static uint64 limit(int setting, uint64 unit) {
    return setting ? setting * unit : ISOJIT_UNLIMITED;
}

static isojit_status make_task(const Shape *shape, const Terms *terms, isojit_task **task) {
    StringInfoData request;
    initStringInfo(&request);
    write_request(&request, shape);
    const char *name = psprintf(TASK_PREFIX "%016llx", (unsigned long long)shape->hash);
    const isojit_compilable symbols = {.struct_size = sizeof symbols, .query = find_symbol};
    const isojit_event_log *log = event_log_in(terms->event_log_directory);
    const uint64 deadline = limit(terms->timeout_ms, DEADLINE_IN_TIMEOUTS * MILLISECOND);
    isojit_status status = isojit_task_new(name, strlen(name), request.data, request.len, task);
    if (!status)
        status = isojit_task_tier(*task, server_is_as_installed() ? TIER_INLINED : TIER_PLAIN);
    if (!status) status = isojit_task_compilable(*task, &symbols);
    if (!status) status = isojit_task_cpu_limit(*task, limit(terms->timeout_ms, MILLISECOND));
    if (!status) status = isojit_task_deadline(*task, deadline);
    if (!status) status = isojit_task_memory_limit(*task, limit(terms->memory_limit_kb, 1024));
    if (!status && log) status = isojit_task_event_log(*task, log);
    return status;
}

isojit_ticket *submit_shape(const Shape *shape, const Terms *terms, const char **trouble) {
    isojit_status status = ISOJIT_OK;
    if (!can_join(terms)) {
        stop_client();
        start_pool();
        *trouble = pool_trouble;
        if (!pool) return NULL;
        status = start_client(terms->bundle_directory);
    }
    isojit_task *task = NULL;
    isojit_ticket *ticket = NULL;
    if (!status) status = make_task(shape, terms, &task);
    if (!status) status = isojit_client_submit(client, task, &ticket);
    if (status) *trouble = pstrdup(isojit_error_message(NULL));
    isojit_task_free(task);
    return ticket;
}

int compilers_descriptor(void) {
    int descriptor = PGINVALID_SOCKET;
    if (client) isojit_client_descriptor(client, &descriptor);
    return descriptor;
}

void hear_compilers(void) {
    if (client) isojit_client_poll(client);
}

static void write_status(void *data, const char *json, size_t length) {
    if (length >= STATUS_BYTES) return;
    memcpy(worker_state->status, json, length);
    worker_state->status[length] = 0;
}

void publish_status(void) {
    const uint32 wanted = pg_atomic_read_u32(&worker_state->statuses_wanted);
    if (wanted == pg_atomic_read_u32(&worker_state->statuses_given)) return;
    // Each addition is a full barrier, which keeps the text between the two.
    pg_atomic_fetch_add_u32(&worker_state->status_version, 1);
    worker_state->status[0] = 0;
    if (pool) isojit_pool_status_json(pool, write_status, NULL);
    pg_atomic_fetch_add_u32(&worker_state->status_version, 1);
    pg_atomic_write_u32(&worker_state->statuses_given, wanted);
}
