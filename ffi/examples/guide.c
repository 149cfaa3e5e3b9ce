// The runtime that docs/c.md builds.
#include <isojit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void compile(void *state, isojit_job job) {
    isojit_job_info info = {.struct_size = sizeof info};
    int64_t sum = 0;
    (void)state;
    if (isojit_job_describe(job, &info) != ISOJIT_OK) return;
    // The runtime ends the request with a NUL.
    for (const char *term = info.request; term != NULL; term = strchr(term, '+')) {
        term += *term == '+';
        term += strspn(term, " ");
        size_t length = strcspn(term, " +");
        if (length == 0) abort(); // a bug in the compiler
        const void *digits = term;
        if (*term > '9' && isojit_job_query(job, 1, term, length, &digits, &length)) return;
        sum += strtoll(digits, NULL, 10);
    }
    if (isojit_job_tier_finished(job, ISOJIT_STAGE_FRONTEND, NULL) != ISOJIT_OK) return;
    isojit_job_succeed(job, &sum, sizeof sum, NULL, NULL);
}

static void query(void *data, isojit_compilation compilation, uint32_t kind, const void *name,
                  size_t length, isojit_reply reply) {
    (void)data, (void)compilation, (void)kind;
    if (length == 5 && memcmp(name, "price", 5) == 0) {
        isojit_reply_append(reply, "40", sizeof "40");
    } else {
        isojit_reply_refuse(reply, 1, ISOJIT_LITERAL("no such name"));
    }
}

static void install(void *total, isojit_compilation compilation, const isojit_code *code,
                    isojit_reply reply) {
    (void)compilation;
    if (code->length == sizeof(int64_t)) {
        memcpy(total, code->bytes, code->length);
    } else {
        isojit_reply_refuse(reply, 1, ISOJIT_LITERAL("not 8 bytes"));
    }
}

static void on_event(void *data, isojit_compilation compilation, const isojit_event *event) {
    isojit_compilation_info info = {.struct_size = sizeof info};
    const char *what = "frontend done";
    (void)data;
    if (event->kind == ISOJIT_EVENT_FAILURE) what = event->failure->bailout ? "bailout" : "crashed";
    if (isojit_compilation_describe(compilation, &info) != ISOJIT_OK) return;
    printf("  %.*s: %s\n", (int)info.name_length, info.name, what);
}

static void check(isojit_status status) {
    if (status != ISOJIT_OK) {
        fprintf(stderr, "%s\n", isojit_error_message(NULL));
        exit(1);
    }
}

static void run(isojit_client *client, const char *source) {
    int64_t total = 0;
    isojit_compilable formula = {
        .struct_size = sizeof formula, .data = &total, .query = query, .install = install};
    isojit_task *task;
    isojit_ticket *ticket;
    check(isojit_task_new(source, strlen(source), source, strlen(source) + 1, &task));
    check(isojit_task_compilable(task, &formula));
    check(isojit_client_submit(client, task, &ticket));
    if (isojit_ticket_wait(ticket, ISOJIT_UNLIMITED, NULL) == ISOJIT_OK) {
        printf("%s = %lld\n", source, (long long)total);
    } else {
        printf("%s stays interpreted: %s\n", source, isojit_error_message(NULL));
    }
    isojit_ticket_free(ticket);
    isojit_task_free(task);
}

int main(void) {
    isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};
    check(isojit_serve_if_isolate(&compiler));

    isojit_listener listener = {.struct_size = sizeof listener, .on_event = on_event};
    listener.events = 1U << ISOJIT_EVENT_TIER_FINISHED | 1U << ISOJIT_EVENT_FAILURE;
    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_client *client;
    check(isojit_isolate_current_exe(&isolate));
    check(isojit_builder_new(isolate, &builder));
    check(isojit_builder_listener(builder, &listener));
    check(isojit_client_start(builder, &client));
    isojit_builder_free(builder);
    isojit_isolate_free(isolate);

    run(client, "price + 2");
    run(client, "cost + 2");
    run(client, "1 + + 2");
    run(client, "1 + 2");
    isojit_client_free(client);
    return 0;
}
