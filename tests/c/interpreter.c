// A small interpreter that profiles types, exceptions and deoptimisations, and a compiler that
// reads them.
#include "support.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

_Static_assert(sizeof(isojit_profile_layout) == 32 && sizeof(isojit_view_info) == 40 &&
                   sizeof(isojit_site_info) == 32 && sizeof(isojit_expansion) == 88,
               "a layout has changed");

// Each instruction's position is its opcode's number.
enum { CHECK_TYPE, SEND, DIVIDE, SWITCH, LOOP, END };
enum { NIL, INTEGER = 0x10, REAL = 0x20, STRING = 0x30, GUARD_FAILED = 1 };
static const isojit_record_layout RECORDS[] = {{LOOP, 0, ISOJIT_RECORD_BRANCH, 0},
                                               {CHECK_TYPE, 0, ISOJIT_RECORD_TYPE_CHECK, 0},
                                               {SEND, 0, ISOJIT_RECORD_CALL, 0},
                                               {SWITCH, 0, ISOJIT_RECORD_SWITCH, 2}};

static void interpret(isojit_profile *profile, const uint64_t *types, uint32_t length) {
    uint64_t *counters, *record = NULL;
    OK(isojit_profile_counters(profile, &counters));
    isojit_count_invocation(counters);
    for (uint32_t position = 0, turn = 0; position != END; position++) {
        CHECK((isojit_profile_record(profile, position, 0, &record) == ISOJIT_OK) ==
              (position != DIVIDE));
        uint64_t type = types[turn];
        switch (position) {
            case CHECK_TYPE:
                type ? isojit_count_type(record, type) : isojit_see_null(record);
                if (type == STRING)
                    OK(isojit_profile_count_deoptimisation(profile, GUARD_FAILED, turn > 0));
                break;
            case SEND:
                isojit_count(record), isojit_count_type(record, type),
                    isojit_count_method(record, type ? type + 1 : 0);
                if (!type) isojit_see_exception(record);
                break;
            case DIVIDE:
                if (turn == 0) OK(isojit_profile_see_exception(profile, position));
                break;
            case SWITCH:
                isojit_count_case(record, turn);
                break;
            default:
                isojit_count_branch(record, ++turn < length);
                if (turn < length) isojit_count_back_edge(counters), position = (uint32_t)-1;
        }
    }
}

static void compile(void *state, isojit_job job) {
    static char text[TEXT_BYTES];
    isojit_job_info info = {.struct_size = sizeof info};
    isojit_view_info facts = {.struct_size = sizeof facts};
    isojit_site_info site = {.struct_size = sizeof site};
    isojit_view *view;
    isojit_row rows[2];
    uint64_t id, deoptimisations;
    int64_t size;
    uint32_t kept, root;
    double cases[1], rest;
    size_t found;
    (void)state;
    OK(isojit_job_describe(job, &info));
    memcpy(&id, info.request, sizeof id);
    if (isojit_job_profile(job, id, &view)) return;
    CHECK(!isojit_view_describe(view, &facts) && !facts.mature && facts.invocations == 1 &&
          facts.back_edges == 4 && facts.code_size == END);
    CHECK(!isojit_view_site(view, SEND, 0, &site) && site.execution_count == -1 &&
          site.exception_seen == 1);
    CHECK(!isojit_view_types(view, SEND, 0, NULL, 0, &found, &rest) && found == 0 && rest == -1);
    OK(isojit_view_force_mature(view));
    CHECK(!isojit_view_site(view, LOOP, 0, &site) && site.branch_probability == 0.8 &&
          site.null_seen == -1);
    CHECK(!isojit_view_types(view, CHECK_TYPE, 0, rows, 2, &found, &rest) && found == 2 &&
          rows[0].id == INTEGER && rest == 0.25);
    CHECK(!isojit_view_methods(view, SEND, 0, rows, 1, &found, NULL) && found == 3 &&
          rows[0].probability == 0.5);
    CHECK(!isojit_view_switch(view, SWITCH, 0, cases, 1, &found) && found == 3 && cases[0] == 0.2);
    CHECK(!isojit_view_deoptimisations(view, GUARD_FAILED, ISOJIT_CODE_NORMAL, &deoptimisations) &&
          deoptimisations == 0);
    INVALID(isojit_view_deoptimisations(view, 0, 99, &deoptimisations));
    INVALID(isojit_view_site(view, 0, 256, &site));
    INVALID(isojit_view_switch(view, 0, 0, NULL, 1, &found));
    INVALID(isojit_view_describe(NULL, &facts));
    CHECK(!isojit_job_note_ir_size(job, id, 7, 120, &kept) && kept &&
          !isojit_job_ir_size(job, id, 7, &size) && size == 120);
    CHECK(!isojit_job_note_ir_size(job, id, 8, 1, &kept) && !kept &&
          !isojit_job_ir_size(job, id, 8, &size) && size == -1);
    INVALID(isojit_job_expand(job, NULL, NULL));
    OK(isojit_job_expand(job,
                         &(isojit_expansion){.struct_size = sizeof(isojit_expansion),
                                             .name = ISOJIT_LITERAL("loop")},
                         &root));
    isojit_expansion add = {sizeof add,
                            root,
                            SEND,
                            3,
                            9,
                            0,
                            ISOJIT_LITERAL("add"),
                            ISOJIT_LITERAL("Number"),
                            ISOJIT_LITERAL("n.c"),
                            ISOJIT_LITERAL("Integer")};
    OK(isojit_job_expand(job, &add, NULL));
    text[0] = 0;
    OK(isojit_view_print(view, append, text));
    isojit_view_free(view);
    OK(isojit_job_succeed(job, TEXT(text), NULL, NULL));
}

static void on_success(void *text, isojit_compilation compilation, const isojit_event *event) {
    isojit_expansion last = {.struct_size = sizeof last};
    CHECK(event->expansion_count == 2 && !isojit_compilation_expansion(compilation, 2, &last) &&
          last.parent == 1 && last.line == 3);
    INVALID(isojit_compilation_expansion(compilation, 0, &last));
    INVALID(isojit_compilation_print_expansions(compilation, 64, append, text));
    OK(isojit_compilation_print_expansions(compilation, ISOJIT_TREE_SOURCES, append, text));
}

static const char *compiled(isojit_client *client, uint64_t id) {
    isojit_task *task;
    OK(isojit_task_new(ISOJIT_LITERAL("loop"), &id, sizeof id, &task));
    return outcome(submit(client, task));
}

static isojit_client *client_of(isojit_profile_store *store, char *tree) {
    isojit_listener listener = {sizeof listener, 1u << ISOJIT_EVENT_SUCCESS, tree, NULL,
                                on_success,      ISOJIT_LISTENER_EXPANSIONS, 0};
    isojit_builder *builder = builder_for(NULL);
    INVALID(isojit_builder_profiles(builder, NULL));
    OK(isojit_builder_profiles(builder, store));
    OK(isojit_builder_listener(builder, &listener));
    return start(builder);
}

static void fork_again(void) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
}

// The child must not see what the parent goes on to write, even in a page that it has not touched.
static void forks_without_descriptors(isojit_profile_store *store) {
    isojit_profile_layout layout = {.struct_size = sizeof layout,
                                    .type_rows = ISOJIT_NO_ROWS,
                                    .extra_exceptions = ISOJIT_NO_ROWS};
    isojit_profile *profile;
    struct rlimit before;
    uint64_t *counters;
    int ends[2], status;
    OK(isojit_profile_new(store, &layout, &profile));
    OK(isojit_profile_counters(profile, &counters));
    isojit_count_invocation(counters);
    CHECK(pipe(ends) == 0 && getrlimit(RLIMIT_NOFILE, &before) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, before.rlim_max}) == 0);
    pid_t child = fork();
    CHECK(setrlimit(RLIMIT_NOFILE, &before) == 0);
    if (child == 0) _exit(read(ends[0], &status, 1) != 1 || counters[0] != 1);
    isojit_count_invocation(counters);
    CHECK(write(ends[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(close(ends[0]) == 0 && close(ends[1]) == 0 && atexit(fork_again) == 0);
    isojit_profile_free(profile);

    isojit_profile_store *none;
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max}) == 0);
    CHECK(isojit_profile_store_new(2 << 20, NULL, 0, &none) == ISOJIT_ERROR_IO);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
}

int main(void) {
    static char tree[TEXT_BYTES];
    const uint64_t types[] = {REAL, INTEGER, NIL, INTEGER, STRING};
    const isojit_string reasons[] = {{ISOJIT_LITERAL("None")}, {ISOJIT_LITERAL("GuardFailed")}};
    isojit_profile_layout layout = {sizeof layout, END, RECORDS, 4, 2, 0, 0, 0};
    isojit_profile_store *store;
    isojit_profile *profile, *none;
    isojit_view *view;
    OK(isojit_serve_if_isolate(
        &(isojit_compiler){.struct_size = sizeof(isojit_compiler), .compile = compile}));
    INVALID(isojit_profile_store_new(1, NULL, 0, &store));
    OK(isojit_profile_store_new(1 << 16, reasons, 2, &store));
    OK(isojit_profile_store_set_maturity(store, 2, 2, 100, 100));
    OK(isojit_profile_new(store, &layout, &profile));
    uint64_t id = isojit_profile_id(profile);
    forks_without_descriptors(store);

    // A forked child counts at the same addresses, for a client of its own, and leaves the parent's
    // counts alone.
    pid_t child = fork();
    int status;
    if (child != 0) CHECK(waitpid(child, &status, 0) == child && status == 0);
    isojit_client *client = client_of(store, tree);
    interpret(profile, types, 5);
    const char *text = compiled(client, id);
    GIVES(
        text,
        "types@0: 0x10 (0.500000), 0x20 (0.250000), <not recorded> (0.250000)\nnullSeen@0: TRUE\n");
    GIVES(text,
          "exceptionSeen@2: TRUE\nexecutionCount@3: 5\nswitchProbabilities@3: 0.200000, 0.200000, "
          "0.600000\n");
    GIVES(text, "deoptimization history\nGuardFailed: 1\n");
    GIVES(tree,
          "Expansion tree for loop:\n loop(Unknown Source)\n  (Unknown Source) "
          "Number<Integer>.add(n.c:3)\n");
    if (child == 0) isojit_client_free(client), _exit(0);

    OK(isojit_profile_clear_type(profile, INTEGER));
    OK(isojit_profile_clear_method(profile, REAL + 1));
    OK(isojit_profile_store_view(store, id, &view));
    OK(isojit_view_force_mature(view));
    OK(isojit_view_print(view, append, tree));
    GIVES(tree,
          "types@1: 0x20 (0.500000), <not recorded> (0.500000)\nmethods@1: 0x11 (0.666667), 0x31");
    INVALID(isojit_profile_count_deoptimisation(profile, 2, 0));
    INVALID(isojit_profile_see_exception(NULL, 0));
    layout.type_rows = 60000;
    CHECK(isojit_profile_new(store, &layout, &none) == ISOJIT_ERROR_TOO_LARGE &&
          isojit_profile_id(none) == 0);
    isojit_view_free(view);
    BAD_HANDLE(isojit_profile_store_view(store, id + 1, &view));
    isojit_profile_store_free(store), isojit_profile_free(profile);
    GIVES(compiled(client, id), "is freed");
    isojit_client_free(client);
    return 0;
}
