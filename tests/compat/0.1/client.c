// A runtime and a compiler, as written against isojit 0.1 and its copy of the header. It exits with
// 0 if all holds. A canary follows each struct that the library fills, whose later versions are
// longer.
#include "isojit.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int holds, int line) {
    if (!holds) {
        fprintf(stderr, "line %d (last error: %s)\n", line, isojit_error_message(NULL));
        exit(1);
    }
}

#define CHECK(condition) check(!!(condition), __LINE__)
#define OK(call) CHECK((call) == ISOJIT_OK)
#define IS(bytes, length, text) ((length) == sizeof(text) - 1 && memcmp(bytes, text, length) == 0)
#define CANARY 0x5555555555555555u
#define GUARDED(type, name) \
    struct {                \
        type it;            \
        uint64_t canary;    \
    }(name) = {{.struct_size = sizeof(type)}, CANARY}

static isojit_status node_types(void *data, isojit_name_form form, isojit_supply supply) {
    (void)data;
    CHECK(form == ISOJIT_NAME_FORM_SIMPLE);
    return isojit_supply_push(supply, ISOJIT_LITERAL("Add"));
}

static void compile(void *state, isojit_job job) {
    GUARDED(isojit_job_info, info);
    GUARDED(isojit_site_info, site);
    isojit_view *view;
    uint64_t profile;
    const void *answer;
    size_t length;
    (void)state;
    OK(isojit_job_describe(job, &info.it));
    CHECK(info.canary == CANARY && info.it.tier == 2 && info.it.request_length == 16);
    if (IS(info.it.name, info.it.name_length, "crash")) abort();
    memcpy(&profile, info.it.request, 8);
    OK(isojit_job_profile(job, profile, &view));
    OK(isojit_view_site(view, 4, 0, &site.it));
    CHECK(site.canary == CANARY && site.it.branch_probability == 0.25);
    isojit_view_free(view);
    OK(isojit_job_query(job, 7, (const char *)info.it.request + 8, 8, &answer, &length));
    isojit_graph graph = {.struct_size = sizeof graph, .node_count = 1, .node_types = node_types};
    isojit_result_data figures = {
        .struct_size = sizeof figures, .present = ISOJIT_HAS_MARKS_COUNT, .marks_count = 5};
    isojit_code_info result = {.struct_size = sizeof result, .figures = &figures};
    OK(isojit_job_tier_finished(job, ISOJIT_STAGE_BACKEND, &graph));
    OK(isojit_job_succeed(job, answer, length, NULL, &result));
}

static void query(void *data, isojit_compilation compilation, uint32_t kind, const void *question,
                  size_t length, isojit_reply reply) {
    isojit_client_handle handle;
    void *object;
    (void)data;
    CHECK(kind == 7 && length == sizeof handle);
    memcpy(&handle, question, sizeof handle);
    OK(isojit_compilation_resolve(compilation, handle, 1, &object));
    OK(isojit_reply_append(reply, object, 4));
}

static void on_event(void *kinds, isojit_compilation compilation, const isojit_event *event) {
    GUARDED(isojit_compilation_info, info);
    const isojit_string *types;
    size_t count;
    OK(isojit_compilation_describe(compilation, &info.it));
    CHECK(info.canary == CANARY && info.it.attempt == 1 && event->struct_size >= sizeof *event);
    *(uint64_t *)kinds = *(uint64_t *)kinds << 4 | event->kind;
    if (event->kind == ISOJIT_EVENT_TIER_FINISHED) {
        OK(isojit_compilation_node_types(compilation, event->graph, ISOJIT_NAME_FORM_SIMPLE, &types,
                                         &count));
        CHECK(count == 1 && IS(types->text, types->length, "Add"));
    } else if (event->kind == ISOJIT_EVENT_SUCCESS) {
        CHECK(event->result->present == ISOJIT_HAS_MARKS_COUNT && event->result->marks_count == 5);
    }
}

static isojit_ticket *submit(isojit_client *client, const char *name, uint64_t profile) {
    static char constant[] = "code";
    isojit_compilable method = {.struct_size = sizeof method, .query = query};
    isojit_client_handle handle;
    isojit_task *task;
    isojit_ticket *ticket;
    OK(isojit_task_new(name, strlen(name), &profile, sizeof profile, &task));
    OK(isojit_task_lend(task, 1, constant, NULL, &handle));
    OK(isojit_task_append(task, &handle, sizeof handle));
    OK(isojit_task_tier(task, 2));
    OK(isojit_task_compilable(task, &method));
    OK(isojit_client_submit(client, task, &ticket));
    isojit_task_free(task);
    return ticket;
}

int main(void) {
    isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};
    OK(isojit_serve_if_isolate(&compiler));

    isojit_record_layout branch = {.position = 4, .kind = ISOJIT_RECORD_BRANCH};
    isojit_profile_layout layout = {
        .struct_size = sizeof layout, .records = &branch, .record_count = 1};
    isojit_profile_store *store;
    isojit_profile *profile;
    uint64_t *counters, *record, kinds = 0;
    OK(isojit_profile_store_new(1 << 16, NULL, 0, &store));
    OK(isojit_profile_new(store, &layout, &profile));
    OK(isojit_profile_counters(profile, &counters));
    OK(isojit_profile_record(profile, 4, 0, &record));
    for (int turn = 0; turn < 1000; turn++) {
        isojit_count_invocation(counters);
        isojit_count_branch(record, turn % 4 == 0);
    }

    isojit_listener listener = {
        .struct_size = sizeof listener, .data = &kinds, .on_event = on_event};
    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_client *client;
    OK(isojit_isolate_current_exe(&isolate));
    OK(isojit_builder_new(isolate, &builder));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_DEADLINE, ISOJIT_UNLIMITED));
    OK(isojit_builder_profiles(builder, store));
    OK(isojit_builder_listener(builder, &listener));
    OK(isojit_client_start(builder, &client));

    GUARDED(isojit_failure, failure);
    GUARDED(isojit_code, code);
    GUARDED(isojit_stats, stats);
    isojit_ticket *crash = submit(client, "crash", 0);
    CHECK(isojit_ticket_wait(crash, ISOJIT_UNLIMITED, NULL) == ISOJIT_ERROR_FAILED);
    OK(isojit_ticket_failure(crash, &failure.it));
    CHECK(failure.canary == CANARY && failure.it.kind == ISOJIT_FAILURE_CRASHED);
    isojit_ticket *next = submit(client, "next", isojit_profile_id(profile));
    OK(isojit_ticket_wait(next, ISOJIT_UNLIMITED, &code.it));
    CHECK(code.canary == CANARY && IS(code.it.bytes, code.it.length, "code"));
    OK(isojit_client_stats(client, &stats.it));
    CHECK(stats.canary == CANARY && stats.it.isolates_started == 2 && stats.it.live_handles == 0);
    CHECK(kinds == 0x0160145);

    isojit_ticket_free(crash);
    isojit_ticket_free(next);
    isojit_client_free(client);
    isojit_builder_free(builder);
    isojit_isolate_free(isolate);
    isojit_profile_free(profile);
    isojit_profile_store_free(store);
    return 0;
}
