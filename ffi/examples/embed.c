// A runtime and its compiler in one program. The compiler runs in a second process.
#include <isojit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(isojit_status status) {
    if (status != ISOJIT_OK) {
        fprintf(stderr, "%s\n", isojit_error_message(NULL));
        exit(1);
    }
}

// The compiler turns a constant's name into x86-64 code that returns its value.
static void compile(void *state, isojit_job job) {
    isojit_job_info info = {.struct_size = sizeof info};
    const void *value;
    size_t length;
    (void)state;
    check(isojit_job_describe(job, &info));
    if (info.request_length == 0) abort(); // a compiler bug
    if (isojit_job_query(job, 0, info.request, info.request_length, &value, &length)) return;
    if (isojit_job_tier_finished(job, ISOJIT_STAGE_FRONTEND, NULL)) return;
    unsigned char code[] = {0xb8, 0, 0, 0, 0, 0xc3}; // mov eax, value; ret
    memcpy(code + 1, value, 4);
    isojit_job_succeed(job, code, sizeof code, NULL, NULL);
}

// The runtime answers the compiler's queries, and installs its code.
static void query(void *data, isojit_compilation compilation, uint32_t kind, const void *name,
                  size_t length, isojit_reply reply) {
    const uint32_t answer = 42;
    (void)data, (void)compilation, (void)kind;
    if (length == 6 && memcmp(name, "answer", 6) == 0) {
        isojit_reply_append(reply, &answer, sizeof answer);
    } else {
        isojit_reply_refuse(reply, 1, ISOJIT_LITERAL("no such constant"));
    }
}

static void install(void *data, isojit_compilation compilation, const isojit_code *code,
                    isojit_reply reply) {
    (void)data, (void)compilation, (void)reply;
    printf("installing %zu bytes\n", code->length);
}

int main(void) {
    isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};
    check(isojit_serve_if_isolate(&compiler)); // in the isolate, this never returns

    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_client *client;
    check(isojit_isolate_current_exe(&isolate));
    check(isojit_builder_new(isolate, &builder));
    check(isojit_builder_trace(builder, 2));
    check(isojit_client_start(builder, &client));
    isojit_builder_free(builder);
    isojit_isolate_free(isolate);

    const char *sources[] = {"question", "", "answer"};
    for (int i = 0; i < 3; i++) {
        isojit_compilable function = {
            .struct_size = sizeof function, .query = query, .install = install};
        isojit_task *task;
        isojit_ticket *ticket;
        check(isojit_task_new(ISOJIT_LITERAL("constant"), sources[i], strlen(sources[i]), &task));
        check(isojit_task_compilable(task, &function));
        check(isojit_client_submit(client, task, &ticket));
        isojit_status status = isojit_ticket_wait(ticket, ISOJIT_UNLIMITED, NULL);
        printf("'%s': %s\n", sources[i], status ? isojit_error_message(NULL) : "compiled");
        isojit_ticket_free(ticket);
        isojit_task_free(task);
    }
    isojit_client_free(client);
    return 0;
}
