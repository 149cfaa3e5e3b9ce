// What a ticket tells without a listener. Usage: tickets, in a scratch folder.
#include "support.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static void compile(void *state, isojit_job job) {
    (void)state;
    isojit_job_info info = {.struct_size = sizeof info};
    OK(isojit_job_describe(job, &info));
    if (isojit_job_phase(job, TEXT("parse")) || isojit_job_warn(job, TEXT("unused"))) return;
    CHECK(!equals(info.request, info.request_length, "assert"));
    while (equals(info.request, info.request_length, "hold") && access("go", F_OK)) usleep(1000);
    if (equals(info.request, info.request_length, "link")) {
        const void *input;
        size_t length;
        OK(isojit_job_input(job, 0, &input, &length));
        CHECK(equals(input, length, "code"));
        OK(isojit_job_input(job, 2, &input, &length));
        CHECK(input == NULL);
        OK(isojit_job_input(job, 1, &input, &length));
        OK(isojit_job_succeed(job, input, length, NULL, NULL));
        return;
    }
    OK(isojit_job_succeed(job, TEXT("code"), NULL, NULL));
}

static const isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};

static void on_signal(int number) { (void)number; }

static void on_resolved(void *counter, const isojit_ticket *ticket) {
    isojit_summary summary = {.struct_size = sizeof summary};
    OK(isojit_ticket_check(ticket, NULL));
    OK(isojit_ticket_summary(ticket, &summary));
    count(counter);
}

static void without_advice_on_flags(void *data, isojit_log_level level, const char *message,
                                    size_t length) {
    (void)level;
    CHECK(memmem(message, length, "--", 2) == NULL);
    count(data);
}

static void summaries(int detailed) {
    int messages = 0;
    isojit_builder *builder = builder_for(NULL);
    OK(isojit_builder_set(builder, ISOJIT_OPTION_DETAILED_SUMMARIES, detailed));
    OK(isojit_builder_log(builder, without_advice_on_flags, &messages, NULL));
    if (detailed) OK(isojit_builder_diagnostics(builder, TEXT("bundles")));
    isojit_client *client = start(builder);
    isojit_ticket *good = submit(client, task_of("")), *bad = submit(client, task_of("assert"));
    CHECK(isojit_ticket_wait(bad, PATIENCE, NULL) == ISOJIT_ERROR_FAILED);
    isojit_client_free(client);

    isojit_summary summary = {.struct_size = sizeof summary};
    OK(isojit_ticket_summary(good, &summary));
    CHECK(summary.wall_ns > 0 && !summary.trace && !summary.bundle && summary.warning_count == 1);
    CHECK(equals(summary.warnings[0].text, summary.warnings[0].length, "unused"));
    if (detailed) {
        CHECK(summary.cpu_ns > 0 && summary.peak_memory > 0 && summary.phase_count == 1);
        CHECK(equals(summary.phase_names[0].text, summary.phase_names[0].length, "parse"));
        CHECK(summary.phase_ns[0] <= summary.wall_ns);
    } else {
        CHECK(summary.cpu_ns == -1 && summary.peak_memory == -1 && summary.phase_count == 0);
    }
    OK(isojit_ticket_summary(bad, &summary));
    CHECK(equals(summary.failed_phase, summary.failed_phase_length, "parse"));
    CHECK(memmem(summary.trace, summary.trace_length, TEXT("\"assert\"")) && messages == 1);
    CHECK(detailed ? memmem(summary.bundle, summary.bundle_length, TEXT("/bundles/")) != NULL
                   : summary.bundle == NULL);
    isojit_ticket_free(good);
    isojit_ticket_free(bad);
}

static void waits(int manual) {
    int calls = 0;
    isojit_summary summary = {.struct_size = sizeof summary};
    isojit_builder *builder = builder_for(NULL);
    OK(isojit_builder_set(builder, ISOJIT_OPTION_MANUAL_DISPATCH, manual));
    isojit_client *client = start(builder);
    isojit_ticket *held = submit(client, task_of("hold")), *freed = submit(client, task_of(""));
    INVALID(isojit_ticket_on_resolved(freed, NULL, NULL, NULL));
    OK(isojit_ticket_on_resolved(freed, on_resolved, &calls, count));
    isojit_ticket_free(freed);
    CHECK(isojit_ticket_summary(held, &summary) == ISOJIT_ERROR_PENDING);
    CHECK(isojit_ticket_wait_interruptible(held, MILLISECONDS(1), NULL) == ISOJIT_ERROR_PENDING);

    struct itimerval often = {{0, 5000}, {0, 5000}}, never = {{0, 0}, {0, 0}};
    CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
    CHECK(isojit_ticket_wait_interruptible(held, ISOJIT_UNLIMITED, NULL) ==
          ISOJIT_ERROR_INTERRUPTED);
    CHECK(isojit_ticket_wait(held, MILLISECONDS(50), NULL) == ISOJIT_ERROR_PENDING);
    CHECK(setitimer(ITIMER_REAL, &never, NULL) == 0 && symlink(".", "go") == 0);
    OK(isojit_ticket_wait_interruptible(held, PATIENCE, NULL));
    OK(isojit_ticket_on_resolved(held, on_resolved, &calls, NULL));
    GIVES(run(client, ""), "code");
    isojit_client_free(client);
    CHECK(calls == 3 && unlink("go") == 0);
    isojit_ticket_free(held);
}

static isojit_ticket *link_after(isojit_client *client, const char *request) {
    isojit_ticket *first = submit(client, task_of(request));
    isojit_task *task = task_of("link");
    OK(isojit_task_after(task, first));
    OK(isojit_task_input(task, TEXT("at hand")));
    isojit_ticket_free(first);
    return submit(client, task);
}

static void inputs(void) {
    isojit_client *client = start(builder_for(NULL));
    GIVES(outcome(link_after(client, "")), "at hand");
    isojit_ticket *failed = link_after(client, "assert");
    CHECK(isojit_ticket_wait(failed, PATIENCE, NULL) == ISOJIT_ERROR_FAILED);
    isojit_ticket_free(failed);
    isojit_client_free(client);
}

int main(void) {
    OK(isojit_serve_if_isolate(&compiler));
    struct sigaction restarting = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    CHECK(sigaction(SIGALRM, &restarting, NULL) == 0);
    for (int on = 0; on < 2; on++) summaries(on), waits(on);
    inputs();
    return 0;
}
