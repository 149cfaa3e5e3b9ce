// A runtime, a pool and a compiler, as written against what isojit 0.2 added.
#include "isojit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE 120000000000ull
#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, isojit_error_message(NULL)), abort()))
#define OK(call) CHECK((call) == ISOJIT_OK)

static void compile(void *state, isojit_job job) {
    (void)state;
    OK(isojit_job_warn(job, ISOJIT_LITERAL("unused")));
    OK(isojit_job_succeed(job, ISOJIT_LITERAL("code"), NULL, NULL));
}

static const isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};
ISOJIT_REGISTER_COMPILER(&compiler)

static void on_resolved(void *calls, const isojit_ticket *ticket) {
    OK(isojit_ticket_check(ticket, NULL));
    ++*(int *)calls;
}

static void count_bytes(void *count, const char *text, size_t length) {
    (void)text;
    *(size_t *)count += length;
}

static void run_once(const isojit_isolate *isolate, uint32_t is_hit) {
    isojit_cache cache = {.struct_size = sizeof cache, .folder = "cache", .folder_length = 5,
                          .build_name = "1", .build_name_length = 1, .size = 1 << 20};
    isojit_summary summary = {.struct_size = sizeof summary};
    isojit_stats stats = {.struct_size = sizeof stats};
    isojit_builder *builder;
    isojit_client *client;
    isojit_task *task;
    isojit_ticket *ticket;
    int calls = 0;
    OK(isojit_builder_new(isolate, &builder));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_DETAILED_SUMMARIES, 1));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_CPU_LIMIT, PATIENCE));
    OK(isojit_builder_sandbox(builder, ISOJIT_SANDBOX_OFF));
    OK(isojit_builder_cache(builder, &cache));
    OK(isojit_client_start(builder, &client));
    OK(isojit_task_new(ISOJIT_LITERAL("t"), ISOJIT_LITERAL("request"), &task));
    OK(isojit_task_cache(task, ISOJIT_CACHE_USE_WITHOUT_NAME));
    OK(isojit_task_cache_salt(task, ISOJIT_LITERAL("s")));
    OK(isojit_client_submit(client, task, &ticket));
    OK(isojit_ticket_on_resolved(ticket, on_resolved, &calls, NULL));
    OK(isojit_ticket_wait_interruptible(ticket, PATIENCE, NULL));
    OK(isojit_ticket_summary(ticket, &summary));
    CHECK(summary.cached == is_hit && (is_hit || summary.cpu_ns > 0) && !summary.trace);
    CHECK(summary.warning_count == 1 && memcmp(summary.warnings[0].text, "unused", 6) == 0);
    OK(isojit_client_flush_cache(client));
    OK(isojit_client_stats(client, &stats));
    CHECK(stats.cache_hits == is_hit && stats.cache_misses == !is_hit);
    isojit_ticket_free(ticket);
    isojit_task_free(task);
    isojit_client_free(client);
    isojit_builder_free(builder);
    CHECK(calls == 1);
}

int main(void) {
    isojit_isolate *own, *lent;
    isojit_pool_builder *builder;
    isojit_pool *pool;
    isojit_cache_usage usage = {.struct_size = sizeof usage}, removed = usage;
    size_t status_bytes = 0, unusable_bytes = 0;
    OK(isojit_isolate_current_exe(&own));
    OK(isojit_pool_builder_new(ISOJIT_LITERAL("pool"), own, &builder));
    OK(isojit_pool_builder_set(builder, ISOJIT_POOL_OPTION_ISOLATES, 1));
    OK(isojit_pool_builder_set(builder, ISOJIT_POOL_OPTION_STALL_LIMIT, PATIENCE));
    OK(isojit_pool_start(builder, &pool));
    OK(isojit_isolate_pool(ISOJIT_LITERAL("pool"), &lent));
    run_once(lent, 0);
    run_once(own, 1);
    OK(isojit_pool_status_json(pool, count_bytes, &status_bytes));
    OK(isojit_pool_status_json_of(ISOJIT_LITERAL("pool"), count_bytes, &status_bytes));
    OK(isojit_cache_count(ISOJIT_LITERAL("cache"), &usage));
    OK(isojit_cache_verify(ISOJIT_LITERAL("cache"), count_bytes, &unusable_bytes));
    OK(isojit_cache_clear(ISOJIT_LITERAL("cache"), &removed));
    CHECK(status_bytes > 0 && unusable_bytes == 0 && usage.entries == 1 && removed.bytes == usage.bytes);
    OK(isojit_pool_shutdown(pool, PATIENCE));
    isojit_pool_free(pool);
    isojit_pool_builder_free(builder);
    isojit_isolate_free(lent);
    isojit_isolate_free(own);
    return 0;
}
