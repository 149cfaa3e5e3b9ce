// What the C tests share. Each is a program that exits with 0 if all holds.
#ifndef SUPPORT_H
#define SUPPORT_H

#define _GNU_SOURCE
#include <isojit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE (120 * 1000000000ull)
#define MILLISECONDS(count) ((count) * 1000000ull)
#define TEXT(string) (string), strlen(string)

static inline void check(int holds, const char *what, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s (last error: %s)\n", file, line, what,
                isojit_error_message(NULL));
        abort();
    }
}

#define CHECK(condition) check(!!(condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == ISOJIT_OK)
#define INVALID(call) CHECK((call) == ISOJIT_ERROR_INVALID_ARGUMENT)
#define BAD_HANDLE(call) CHECK((call) == ISOJIT_ERROR_BAD_HANDLE)

static inline int equals(const void *bytes, size_t length, const char *text) {
    return length == strlen(text) && (length == 0 || memcmp(bytes, text, length) == 0);
}

// A finaliser for an int that counts its own finalisations.
static inline void count(void *counter) { __atomic_fetch_add((int *)counter, 1, __ATOMIC_SEQ_CST); }

// A writer into a char[TEXT_BYTES].
enum { TEXT_BYTES = 1 << 14 };
static inline void append(void *text, const char *bytes, size_t length) {
    size_t used = strlen(text);
    snprintf((char *)text + used, TEXT_BYTES - used, "%.*s", (int)length, bytes);
}

// Whether the tests have a pool of this program, which clients then use in its place.
static inline int is_pooled(const char *program) {
    const char *pooled = getenv("POOL_COMPILER");
    return program && pooled && getenv("POOL") && strcmp(program, pooled) == 0;
}

// Whether the tests have a cluster of this program, whose relay clients then use in its place.
static inline int is_remote(const char *program) {
    const char *remote = getenv("POOL_COMPILER");
    return program && remote && getenv("CLUSTER") && strcmp(program, remote) == 0;
}

// `program` is null for this executable again.
static inline isojit_builder *builder_for(const char *program) {
    isojit_isolate *isolate;
    isojit_builder *builder;
    const char *pool = is_pooled(program) ? getenv("POOL") : NULL;
    const char *cluster = is_remote(program) ? getenv("CLUSTER") : NULL;
    program = cluster ? getenv("ISOJITD") : program;
    OK(pool      ? isojit_isolate_pool(TEXT(pool), &isolate)
       : program ? isojit_isolate_command(TEXT(program), &isolate)
                 : isojit_isolate_current_exe(&isolate));
    if (cluster) {
        OK(isojit_isolate_arg(isolate, TEXT("relay")));
        OK(isojit_isolate_arg(isolate, TEXT(cluster)));
    }
    OK(isojit_builder_new(isolate, &builder));
    isojit_isolate_free(isolate);
    return builder;
}

static inline isojit_client *start(isojit_builder *builder) {
    isojit_client *client;
    OK(isojit_client_start(builder, &client));
    isojit_builder_free(builder);
    return client;
}

static inline isojit_task *task_of(const char *request) {
    isojit_task *task;
    OK(isojit_task_new(TEXT(request), TEXT(request), &task));
    return task;
}

static inline isojit_ticket *submit(isojit_client *client, isojit_task *task) {
    isojit_ticket *ticket;
    OK(isojit_client_submit(client, task, &ticket));
    isojit_task_free(task);
    return ticket;
}

// Waits for a ticket and frees it. Gives its code, or the error's message, until the next call.
static inline const char *outcome(isojit_ticket *ticket) {
    static char text[TEXT_BYTES];
    isojit_code code = {.struct_size = sizeof code};
    text[0] = 0;
    if (isojit_ticket_wait(ticket, PATIENCE, &code) == ISOJIT_OK) {
        append(text, code.bytes, code.length);
    } else {
        append(text, TEXT(isojit_error_message(NULL)));
    }
    isojit_ticket_free(ticket);
    return text;
}

static inline const char *run(isojit_client *client, const char *request) {
    return outcome(submit(client, task_of(request)));
}

#define GIVES(text, expected) \
    check(strstr(text, expected) != NULL, #text " has " #expected, __FILE__, __LINE__)

#endif
