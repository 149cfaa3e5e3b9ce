// A host that is started again and again, and gets its code from a cache.
#include "support.h"

#include <glob.h>
#include <unistd.h>

#define FOLDER "cache"

static const char *program;
static uint64_t heard_cached;

static void on_event(void *data, isojit_compilation compilation, const isojit_event *event) {
    isojit_compilation_info info = {.struct_size = sizeof info};
    (void)data;
    OK(isojit_compilation_describe(compilation, &info));
    if (event->kind == ISOJIT_EVENT_SUCCESS) heard_cached = info.cached;
}

// Runs one task in a fresh client.
static isojit_stats run_with(isojit_cache cache, isojit_task *task) {
    isojit_builder *builder = builder_for(program);
    isojit_listener listener = {.struct_size = sizeof listener, .on_event = on_event};
    isojit_summary summary = {.struct_size = sizeof summary};
    isojit_stats stats = {.struct_size = sizeof stats};
    OK(isojit_builder_cache(builder, &cache));
    OK(isojit_builder_listener(builder, &listener));
    isojit_client *client = start(builder);
    isojit_ticket *ticket = submit(client, task);
    OK(isojit_ticket_wait(ticket, PATIENCE, NULL));
    OK(isojit_ticket_summary(ticket, &summary));
    OK(isojit_client_flush_cache(client));
    OK(isojit_client_stats(client, &stats));
    CHECK(summary.cached == heard_cached && heard_cached == (stats.isolates_started == 0));
    isojit_ticket_free(ticket);
    isojit_client_free(client);
    return stats;
}

static isojit_task *dressed(isojit_cache_use how, const char *salt) {
    isojit_task *task = task_of("emit code");
    INVALID(isojit_task_cache(task, 0));
    OK(isojit_task_cache(task, how));
    OK(isojit_task_cache_salt(task, TEXT(salt)));
    return task;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    program = argv[1];
    const isojit_string file = {TEXT(program)};
    isojit_cache cache = {.struct_size = sizeof cache, .folder = FOLDER, .folder_length = strlen(FOLDER), .size = 1 << 20};
    if (is_pooled(program) || is_remote(program)) {
        cache.build_name = "1", cache.build_name_length = 1;
        cache.depends_on = &file, cache.depends_on_count = 1;
    }
    CHECK(run_with(cache, task_of("emit code")).cache_misses == 1);
    CHECK(run_with(cache, task_of("emit code")).cache_hits == 1 && heard_cached);
    CHECK(run_with(cache, dressed(ISOJIT_CACHE_USE_WITH_NAME, "other")).cache_misses == 1);
    CHECK(run_with(cache, dressed(ISOJIT_CACHE_USE_OFF, "other")).cache_hits == 0);
    cache.salt = "2", cache.salt_length = 1;
    CHECK(run_with(cache, task_of("emit code")).cache_misses == 1);
    cache.flags = ISOJIT_CACHE_CHECK_HITS;
    CHECK(run_with(cache, task_of("emit-job")).cache_differences == 0);
    CHECK(run_with(cache, task_of("emit-job")).cache_differences == 1);
    isojit_string glob_of_all = {"*", 1};
    cache.flags = 0, cache.ignore_reads = &glob_of_all, cache.ignore_reads_count = 1;
    CHECK(run_with(cache, task_of("emit code")).cache_hits == 1);
    cache.flags = 2;
    isojit_builder *builder = builder_for(program);
    INVALID(isojit_builder_cache(builder, &cache));
    isojit_builder_free(builder);

    CHECK(isojit_has_room_for(2 << 20) && !isojit_has_room_for(SIZE_MAX / 4));

    isojit_cache_usage usage = {.struct_size = sizeof usage}, removed = usage;
    static char unusable[TEXT_BYTES];
    glob_t files;
    OK(isojit_cache_count(TEXT(FOLDER), &usage));
    CHECK(usage.entries == 4 && usage.bytes == usage.entries * 4096);
    CHECK(glob(FOLDER "/*", 0, NULL, &files) == 0 && truncate(files.gl_pathv[0], 5) == 0);
    OK(isojit_cache_verify(TEXT(FOLDER), append, unusable));
    GIVES(unusable, files.gl_pathv[0]);
    GIVES(unusable, "cut short");
    globfree(&files);
    OK(isojit_cache_clear(TEXT(FOLDER), &removed));
    OK(isojit_cache_clear(TEXT(FOLDER), NULL));
    CHECK(removed.entries == 4 && rmdir(FOLDER) == 0);
    CHECK(isojit_cache_count(TEXT(FOLDER), &usage) == ISOJIT_ERROR_IO);
    return 0;
}
