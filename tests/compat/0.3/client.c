// A runtime and a compiler, as written against what isojit 0.3 added.
#include "isojit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, isojit_error_message(NULL)), abort()))
#define OK(call) CHECK((call) == ISOJIT_OK)

// Its code is its one input.
static void compile(void *state, isojit_job job) {
    const void *input, *none;
    size_t length, no_length;
    (void)state;
    OK(isojit_job_input(job, 0, &input, &length));
    OK(isojit_job_input(job, 1, &none, &no_length));
    CHECK(none == NULL && length == 4 && memcmp(input, "code", 4) == 0);
    OK(isojit_job_succeed(job, input, length, NULL, NULL));
}

static const isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};
ISOJIT_REGISTER_COMPILER(&compiler)

int main(void) {
    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_client *client;
    isojit_task *tasks[2];
    isojit_ticket *tickets[2];
    CHECK(isojit_has_room_for(1));
    OK(isojit_isolate_current_exe(&isolate));
    OK(isojit_builder_new(isolate, &builder));
    OK(isojit_client_start(builder, &client));
    for (int i = 0; i < 2; i++) {
        OK(isojit_task_new(ISOJIT_LITERAL("name"), ISOJIT_LITERAL("request"), &tasks[i]));
        OK(i ? isojit_task_after(tasks[i], tickets[0]) : isojit_task_input(tasks[i], ISOJIT_LITERAL("code")));
        OK(isojit_client_submit(client, tasks[i], &tickets[i]));
    }
    for (int i = 0; i < 2; i++) {
        OK(isojit_ticket_wait(tickets[i], ISOJIT_UNLIMITED, NULL));
        isojit_ticket_free(tickets[i]);
        isojit_task_free(tasks[i]);
    }
    isojit_client_free(client);
    isojit_builder_free(builder);
    isojit_isolate_free(isolate);
    return 0;
}
