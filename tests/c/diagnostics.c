// Dumps, bundles and replay, with C on both sides. It runs in a scratch folder.
#include "support.h"

#include <glob.h>

_Static_assert(sizeof(isojit_node_class) == 56 && sizeof(isojit_scope_method) == 72,
               "a layout has changed");

static isojit_dump stale;

static void build(void *job, isojit_dump dump) {
    isojit_member members[] = {
        {ISOJIT_LITERAL("args"), ISOJIT_LITERAL("Value"), ISOJIT_MEMBER_INPUT_LIST, 0}};
    isojit_node_class add = {
        sizeof add, ISOJIT_CATEGORY_FIXED, ISOJIT_LITERAL("Add"), ISOJIT_LITERAL("c.Add"), members,
        1};
    isojit_property item = {.kind = ISOJIT_PROPERTY_INTEGER, .integer = -3};
    isojit_property list = {ISOJIT_LITERAL("list"), ISOJIT_PROPERTY_LIST, 0, &item, 1, 0, 0};
    isojit_property endless = {.kind = ISOJIT_PROPERTY_MAP, .items = &endless, .length = 1};
    uint32_t number, nodes[] = {0};
    CHECK(isojit_job_close_scope(*(isojit_job *)job) == ISOJIT_ERROR_IN_CALLBACK);
    INVALID(isojit_dump_edge(dump, ISOJIT_LITERAL("args"), 0));
    INVALID(isojit_dump_node(dump, 0, 5, -1, -1));
    INVALID(isojit_dump_class(dump, NULL, &number));
    OK(isojit_dump_class(dump, &add, &number));
    OK(isojit_dump_node(dump, 0, number, 4, 0.25));
    OK(isojit_dump_edge(dump, ISOJIT_LITERAL("args"), 0));
    OK(isojit_dump_property(dump, &list));
    OK(isojit_dump_block(dump, 4, nodes, 1, NULL, 0));
    INVALID(isojit_dump_property(dump, &endless));
    INVALID(isojit_dump_property(dump, NULL));
    INVALID(isojit_dump_block(dump, 0, NULL, 1, NULL, 0));
    item.kind = members[0].kind = 99;
    INVALID(isojit_dump_property(dump, &item));
    INVALID(isojit_dump_class(dump, &add, &number));
    stale = dump;
}

static void attachment(void *data, isojit_reply reply) {
    OK(isojit_reply_append(reply, TEXT((char *)data)));
}

static void compile(void *state, isojit_job job) {
    isojit_job_info info = {.struct_size = sizeof info};
    isojit_scope_method method = {.struct_size = sizeof method,
                                  .modifiers = ISOJIT_LITERAL("public")};
    (void)state;
    OK(isojit_job_describe(job, &info));
    CHECK(!!(info.flags & ISOJIT_JOB_DIAGNOSTIC) == (info.attempt == 2));
    OK(isojit_job_open_scope(job, info.name, info.name_length, &method));
    OK(isojit_job_dump(job, ISOJIT_LITERAL("parsed"), build, &job));
    OK(isojit_job_close_scope(job));
    CHECK(!stale.bits == !(info.flags & ISOJIT_JOB_WANTS_DUMPS));
    OK(isojit_job_log(job, ISOJIT_LITERAL("a line from C")));
    OK(isojit_job_attach(job, ISOJIT_LITERAL("ir.ll"), attachment, "attached from C"));
    BAD_HANDLE(isojit_dump_node(stale, 0, 0, -1, -1));
    BAD_HANDLE(isojit_job_log((isojit_job){0}, NULL, 0));
    INVALID(isojit_job_dump(job, NULL, 0, NULL, NULL));
    INVALID(isojit_job_attach(job, NULL, 0, NULL, NULL));
    INVALID(isojit_job_open_scope(job, NULL, 1, NULL));
    abort();
}

static const char *path_of(const char *pattern) {
    static char path[512];
    glob_t found;
    CHECK(glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static const char *content_of(const char *pattern) {
    static char text[TEXT_BYTES];
    FILE *file = fopen(path_of(pattern), "r");
    CHECK(file);
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    return text;
}

int main(void) {
    static char words[TEXT_BYTES];
    OK(isojit_serve_if_isolate(&(isojit_compiler){.struct_size = sizeof(isojit_compiler),
                                                  .compile = compile,
                                                  .identity = "build 7",
                                                  .identity_length = 7}));
    isojit_builder *builder = builder_for(NULL);
    INVALID(isojit_builder_on_failure(builder, 0));
    INVALID(isojit_builder_diagnostics(NULL, NULL, 0));
    INVALID(isojit_builder_dump(builder, NULL, 0, 99));
    INVALID(isojit_builder_dump_to(builder, NULL, 1, ISOJIT_DUMP_FORMAT_BGV));
    INVALID(isojit_builder_dump_filter(builder, NULL, 1));
    OK(isojit_builder_diagnostics(builder, ISOJIT_LITERAL("bundles")));
    OK(isojit_builder_on_failure(builder, ISOJIT_ACTION_DIAGNOSE));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_PROBLEM_LIMIT, 1));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_BUNDLE_LIMIT, 1 << 20));
    isojit_client *client = start(builder);
    GIVES(run(client, "first"), "SIGABRT");
    GIVES(run(client, "second"), "SIGABRT");
    isojit_client_free(client);
    GIVES(content_of("bundles/*/retry.log"), "a line from C\n");
    GIVES(content_of("bundles/*/*ir.ll"), "attached from C");
    GIVES(content_of("bundles/*/*.json"),
          "{\"id\":0,\"class\":0,\"block\":4,\"probability\":0.25,\"properties\":{\"list\":[-3]}}");

    isojit_replayed outcome;
    builder = builder_for(NULL);
    OK(isojit_builder_dump(builder, ISOJIT_LITERAL("dumps"), ISOJIT_DUMP_FORMAT_BGV));
    OK(isojit_builder_dump_filter(builder, ISOJIT_LITERAL("f*")));
    isojit_replay *replay;
    const char *bundle = path_of("bundles/*-first"), *identity;
    size_t length;
    CHECK(isojit_replay_open(ISOJIT_LITERAL("nowhere"), &replay) == ISOJIT_ERROR_DAMAGED);
    INVALID(isojit_replay_run(replay, builder, &outcome, NULL, NULL));
    OK(isojit_replay_open(TEXT(bundle), &replay));
    INVALID(isojit_replay_identity(replay, NULL, &length));
    OK(isojit_replay_identity(replay, &identity, &length));
    CHECK(equals(identity, length, "build 7"));
    OK(isojit_replay_run(replay, builder, &outcome, append, words));
    CHECK(outcome == ISOJIT_REPLAYED_SAME_FAILURE && strstr(words, "SIGABRT"));
    GIVES(content_of("dumps/*.bgv"), "BIGV");
    isojit_builder_free(builder);

    const void *request;
    INVALID(isojit_replay_set_request(replay, NULL, 1));
    INVALID(isojit_replay_request(replay, NULL, &length));
    INVALID(isojit_replay_set_diagnostics(NULL, NULL, 0));
    OK(isojit_replay_set_request(replay, ISOJIT_LITERAL("smaller")));
    OK(isojit_replay_set_diagnostics(replay, ISOJIT_LITERAL("again")));
    builder = builder_for(NULL);
    OK(isojit_replay_run(replay, builder, &outcome, NULL, NULL));
    isojit_builder_free(builder);
    isojit_replay_free(replay);
    GIVES(content_of("again/*/retry.log"), "isojit: the isolate got SIGABRT");
    bundle = path_of("again/*-first");
    OK(isojit_replay_open(TEXT(bundle), &replay));
    OK(isojit_replay_request(replay, &request, &length));
    CHECK(equals(request, length, "smaller"));
    isojit_replay_free(replay);
    return 0;
}
