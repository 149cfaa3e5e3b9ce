// A C compiler that is registered before `main`, in the sandbox and under the limits on CPU time, the
// code file and a cancel. Usage: confined, in a scratch folder.
#include "support.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void compile(void *state, isojit_job job) {
    (void)state;
    isojit_job_info info = {.struct_size = sizeof info};
    OK(isojit_job_describe(job, &info));
    char request[64] = "";
    memcpy(request, info.request, info.request_length);
    const char *code = "refused";
    if (strcmp(request, "spin") == 0) {
        for (volatile int forever = 1; forever;) continue;
    } else if (strcmp(request, "grow") == 0) {
        CHECK(ftruncate(memfd_create("code", 0), 2 << 20) != 0);
    } else if (strcmp(request, "dump") == 0) {
        while (isojit_job_close_scope(job) == ISOJIT_OK) usleep(1000);
        CHECK(isojit_job_log(job, TEXT("late")) == ISOJIT_ERROR_CANCELLED);
        return;
    } else if (request[0] == '$') {
        const char *value = getenv(request + 1);
        if (value) code = value;
    } else if (open(request, O_RDONLY) >= 0) {
        code = "opened";
    }
    OK(isojit_job_succeed(job, TEXT(code), NULL, NULL));
}

static const isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};
ISOJIT_REGISTER_COMPILER(&compiler)

static isojit_stats stats_of(isojit_client *client) {
    isojit_stats stats = {.struct_size = sizeof stats};
    OK(isojit_client_stats(client, &stats));
    return stats;
}

int main(void) {
    CHECK(close(creat("listed", 0600)) == 0 && close(creat("secret", 0600)) == 0);
    CHECK(setenv("LISTED", "passed", 1) == 0 && setenv("SECRET", "passed", 1) == 0);
    isojit_builder *builder = builder_for(NULL);
    INVALID(isojit_builder_sandbox(builder, 0));
    OK(isojit_builder_sandbox(builder, ISOJIT_SANDBOX_REQUIRED));
    int has_landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, 1) > 0;
    if (has_landlock) OK(isojit_builder_sandbox_read(builder, TEXT("listed")));
    OK(isojit_builder_sandbox_env(builder, TEXT("LISTED")));
    OK(isojit_builder_sandbox_env(builder, TEXT("LD_LIBRARY_PATH")));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_CPU_LIMIT, MILLISECONDS(200)));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_CODE_FILE_LIMIT, 1 << 20));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_CANCEL_GRACE, 2 * PATIENCE));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_DEADLINE, ISOJIT_UNLIMITED));
    isojit_client *client = start(builder);
    CHECK(stats_of(client).isolates_confined == 1);
    GIVES(run(client, "listed"), has_landlock ? "opened" : "refused");
    GIVES(run(client, "secret"), "refused");
    GIVES(run(client, "$LISTED"), "passed");
    GIVES(run(client, "$SECRET"), "refused");
    GIVES(run(client, "spin"), "200ms of CPU time");
    GIVES(run(client, "grow"), "past the limit of 1048576 bytes");

    for (int kills = 0; kills < 2; kills++) {
        uint32_t done = 0;
        isojit_task *task = task_of(kills ? "spin" : "dump");
        OK(isojit_task_cpu_limit(task, ISOJIT_UNLIMITED));
        isojit_ticket *ticket = submit(client, task);
        while (stats_of(client).running == 0) usleep(1000);
        OK(kills ? isojit_ticket_cancel_now(ticket, &done) : isojit_ticket_cancel(ticket, &done));
        CHECK(done);
        GIVES(outcome(ticket), "cancelled");
        CHECK(kills || stats_of(client).isolates_started == 3);
    }
    isojit_client_free(client);
    return 0;
}
