// Every call of the client's side, rightly and wrongly, against compiler.c and a Rust compiler.
// Usage: api SCRIPTED, in a scratch folder.
#include "support.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

// The sizes that ffi/src asserts too.
_Static_assert(sizeof(isojit_stats) == 96 && sizeof(isojit_compilable) == 40 &&
                   sizeof(isojit_code) == 24 && sizeof(isojit_result_data) == 64 &&
                   sizeof(isojit_failure) == 48 && sizeof(isojit_event) == 88 &&
                   sizeof(isojit_listener) == 40 && sizeof(isojit_compilation_info) == 96 &&
                   sizeof(isojit_compiler) == 64 && sizeof(isojit_graph) == 32 &&
                   sizeof(isojit_code_info) == 32 && sizeof(isojit_job_info) == 56 &&
                   sizeof(isojit_compile_error) == 48,
               "a layout has changed");

isojit_compiler test_compiler(void);

static isojit_compilation stale;
static isojit_compiler_handle stale_graph;
static isojit_reply stale_reply;
static int lent_in_answer;

static void append_strings(char *text, const isojit_string *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        append(text, TEXT("/"));
        append(text, strings[i].text, strings[i].length);
    }
}

// Writes each event into `text`, with all its lazy values.
static void on_event(void *text, isojit_compilation compilation, const isojit_event *event) {
    static const char *const names[] = {
        " queued", " started", " dequeued", " phase:", " tier", " success", " failure", " retry"};
    isojit_compilation_info info = {.struct_size = sizeof info};
    const isojit_string *strings;
    const char *trace;
    size_t length;
    append(text, TEXT(names[event->kind]));
    if (event->phase) append(text, event->phase, event->phase_length);
    OK(isojit_compilation_describe(compilation, &info));
    CHECK(info.id && info.attempt == 1 && info.ecid_length == 8 && info.time_ns > 1ull << 60);
    INVALID(isojit_compilation_describe(compilation, NULL));
    BAD_HANDLE(isojit_compilation_describe(stale, &info));
    BAD_HANDLE(isojit_compilation_node_types(compilation, stale_graph, ISOJIT_NAME_FORM_SIMPLE,
                                             &strings, &length));
    BAD_HANDLE(isojit_compilation_infopoints(compilation, event->graph, &strings, &length));
    BAD_HANDLE(isojit_compilation_trace(compilation, event->graph, &trace, &length));
    stale = compilation;
    if (event->kind == ISOJIT_EVENT_TIER_FINISHED) {
        INVALID(isojit_compilation_node_types(compilation, event->graph, 0, &strings, &length));
        INVALID(isojit_compilation_node_types(compilation, event->graph, ISOJIT_NAME_FORM_SIMPLE,
                                              NULL, &length));
        isojit_status status = isojit_compilation_node_types(
            compilation, event->graph, ISOJIT_NAME_FORM_QUALIFIED, &strings, &length);
        append_strings(text, strings, length);
        if (status)
            append(text, TEXT(status == ISOJIT_ERROR_NOT_REQUESTED ? "/not requested" : "/failed"));
        stale_graph = event->graph;
    }
    if (event->result &&
        !isojit_compilation_infopoints(compilation, event->result->handle, &strings, &length)) {
        CHECK(event->result->present & ISOJIT_HAS_MARKS_COUNT &&
              !(event->result->present & ISOJIT_HAS_TOTAL_FRAME_SIZE));
        append_strings(text, strings, length);
    }
    if (event->failure && event->failure->kind == ISOJIT_FAILURE_ERROR &&
        event->failure->trace.bits) {
        OK(isojit_compilation_trace(compilation, event->failure->trace, &trace, &length));
        append(text,
               TEXT(length == 3 && memcmp(trace, "a\0b", 3) == 0 ? "/traced" : "/other trace"));
    }
}

// Kind 7 is echoed. Otherwise the question is a handle of a string, which is the answer.
static void query(void *data, isojit_compilation compilation, uint32_t kind, const void *question,
                  size_t length, isojit_reply reply) {
    isojit_compilation_info info = {.struct_size = sizeof info};
    isojit_client_handle handle = {0}, lent;
    void *object;
    OK(isojit_compilation_describe(compilation, &info));
    CHECK(info.compilable == data);
    BAD_HANDLE(isojit_reply_append(stale_reply, NULL, 0));
    BAD_HANDLE(isojit_reply_refuse((isojit_reply){compilation.bits}, 0, NULL, 0));
    INVALID(isojit_reply_append(reply, NULL, 1));
    stale_reply = reply;
    if (kind == 7) {
        OK(isojit_reply_append(reply, question, length));
    } else if (length != sizeof handle) {
        OK(isojit_reply_refuse(reply, 0, ISOJIT_LITERAL("not now")));
    } else {
        memcpy(&handle, question, length);
        BAD_HANDLE(isojit_compilation_resolve(compilation, handle, 4, &object));
        BAD_HANDLE(isojit_compilation_resolve(compilation, (isojit_client_handle){1}, 3, &object));
        INVALID(isojit_compilation_resolve(compilation, handle, 3, NULL));
        BAD_HANDLE(isojit_compilation_lend(stale, 0, &lent_in_answer, count, &lent));
        OK(isojit_compilation_lend(compilation, 0, &lent_in_answer, count, &lent));
        OK(isojit_compilation_resolve(compilation, handle, 3, &object));
        OK(isojit_reply_append(reply, TEXT((char *)object)));
    }
}

static void install(void *data, isojit_compilation compilation, const isojit_code *code,
                    isojit_reply reply) {
    (void)data, (void)compilation;
    if (equals(code->bytes, code->length, "stale"))
        OK(isojit_reply_refuse(reply, 1, ISOJIT_LITERAL("too late")));
}

static char heard[TEXT_BYTES];

static isojit_task *heard_task(const char *request, uint32_t flags, int *finalised) {
    isojit_listener listener = {sizeof listener, 0xff, heard, NULL, on_event, flags, 0};
    isojit_compilable compilable = {sizeof compilable, 0, finalised, count, query, install};
    isojit_task *task = task_of(request);
    heard[0] = 0;
    OK(isojit_task_listener(task, &listener));
    OK(isojit_task_compilable(task, &compilable));
    return task;
}

static void with_the_c_compiler(isojit_builder *builder) {
    int finalised = 0;
    OK(isojit_builder_setup(builder, ISOJIT_LITERAL("the setup")));
    OK(isojit_builder_identity(builder, ISOJIT_LITERAL("c 1")));
    OK(isojit_builder_crash_at(builder, ISOJIT_LITERAL("doomed"), ISOJIT_FAULT_PANIC, 0));
    isojit_client *client = start(builder);
    GIVES(outcome(submit(client, heard_task("", 0, &finalised))), "the setup");
    GIVES(heard, " queued started phase:parse tier/c.Add/from a supplier success//a");
    GIVES(outcome(submit(client, heard_task("error", ISOJIT_LISTENER_COUNTS_ONLY, &finalised))),
          "error: on purpose");
    GIVES(heard, "tier/not requested failure/traced");
    GIVES(outcome(submit(client, heard_task("?", 0, &finalised))), "bailout: not now");
    int eager = 0;
    GIVES(outcome(submit(client, heard_task("", ISOJIT_LISTENER_EAGER_QUALIFIED, &eager))),
          "the setup");
    GIVES(heard, " queued started phase:parse tier/c.Add/from a supplier success//a");
    GIVES(outcome(submit(client, heard_task("", ISOJIT_LISTENER_EAGER_SIMPLE, &eager))),
          "the setup");
    GIVES(heard, "tier/not requested success//a");
    const char *const words[][2] = {{"lent", "lent"}, {"stale", "permanent bailout: too late"}};
    for (int i = 0; i < 2; i++) {
        isojit_task *task = heard_task("?", 0, &finalised);
        isojit_client_handle handle;
        lent_in_answer = 0;
        OK(isojit_task_lend(task, 3, strdup(words[i][0]), free, &handle));
        OK(isojit_task_append(task, &handle, sizeof handle));
        GIVES(outcome(submit(client, task)), words[i][1]);
        CHECK(lent_in_answer == 2);
    }
    CHECK(finalised == 5);
    GIVES(run(client, "bailout"), "permanent bailout: on purpose");
    GIVES(run(client, "file"), "in a file");
    GIVES(run(client, "nothing"), "returned without ending the job");
    GIVES(run(client, "doomed"), "injected panic");
    GIVES(run(client, "replace"), "the setup");
    GIVES(run(client, ""), "the setup");
    isojit_stats stats = {.struct_size = sizeof stats};
    OK(isojit_client_stats(client, &stats));
    CHECK(stats.isolates_started == 3 && stats.live_handles == 0 && stats.isolates == 1);
    isojit_client_free(client);
}

static void ignore_log(void *data, isojit_log_level level, const char *message, size_t length) {
    (void)data, (void)level, (void)message, (void)length;
}

static void built_in_listeners_of_one_task(const char *scripted) {
    static char written[TEXT_BYTES];
    isojit_client *client = start(builder_for(scripted));
    isojit_task *task = task_of("emit heard");
    isojit_event_log *log;
    isojit_statistics *statistics;
    uint64_t successes;
    int file = open("lines", O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0);
    INVALID(isojit_event_log_new(-1, &log));
    OK(isojit_event_log_new(file, &log));
    OK(isojit_statistics_new(0, &statistics));
    INVALID(isojit_task_compilable(
        task, &(isojit_compilable){.struct_size = sizeof(isojit_compilable), .reserved = 1}));
    INVALID(isojit_task_trace(task, -1));
    INVALID(isojit_task_event_log(NULL, log));
    INVALID(isojit_task_statistics(task, NULL));
    OK(isojit_task_trace(task, file));
    OK(isojit_task_event_log(task, log));
    OK(isojit_task_statistics(task, statistics));
    isojit_event_log_free(log);
    GIVES(outcome(submit(client, task)), "heard");
    GIVES(run(client, "emit other"), "other");
    CHECK(pread(file, written, sizeof written - 1, 0) > 0 && close(file) == 0);
    CHECK(strstr(written, "opt done") && strstr(written, "{\"event\":\"success\""));
    CHECK(!strstr(written, "other"));
    CHECK(!isojit_statistics_count(statistics, ISOJIT_EVENT_SUCCESS, &successes) && successes == 1);
    isojit_statistics_free(statistics);
    isojit_client_free(client);
}

static void with_the_rust_compiler(const char *scripted) {
    static char printed[TEXT_BYTES];
    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_event_log *log;
    isojit_statistics *statistics;
    int finalised = 0, descriptor, trace = open("trace", O_RDWR | O_CREAT, 0600);
    CHECK(trace >= 0);
    OK(isojit_isolate_command(TEXT(scripted), &isolate));
    OK(isojit_isolate_arg(isolate, ISOJIT_LITERAL("-x")));
    OK(isojit_isolate_env(isolate, ISOJIT_LITERAL("A"), ISOJIT_LITERAL("b")));
    OK(isojit_isolate_current_dir(isolate, ISOJIT_LITERAL("/usr")));
    OK(isojit_builder_new(isolate, &builder));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_MANUAL_DISPATCH, 1));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_QUEUE_CAPACITY, 1));
    OK(isojit_builder_log(builder, ignore_log, &finalised, count));
    OK(isojit_builder_output(builder, append, printed, NULL));
    OK(isojit_builder_trace(builder, trace));
    OK(isojit_event_log_create(ISOJIT_LITERAL("events"), &log));
    OK(isojit_builder_event_log(builder, log));
    OK(isojit_statistics_new(0, &statistics));
    OK(isojit_builder_statistics(builder, statistics));
    isojit_client *client = start(builder);
    isojit_isolate_free(isolate);
    GIVES(outcome(
              submit(client, heard_task("say hello; frontend 1; args; env A; cwd", 0, &finalised))),
          "-xb/usr");
    GIVES(heard, "tier/test.Node0 success/call/safepoint");

    isojit_task *task = task_of("sleep"), *waiting = task_of("emit later");
    isojit_failure failure = {.struct_size = sizeof failure};
    isojit_ticket *later;
    uint32_t done;
    OK(isojit_task_tier(task, 2));
    OK(isojit_task_priority(task, -1));
    OK(isojit_task_deadline(task, MILLISECONDS(30)));
    OK(isojit_task_memory_limit(task, ISOJIT_UNLIMITED));
    isojit_ticket *ticket = submit(client, task);
    CHECK(isojit_client_submit(client, waiting, &later) == ISOJIT_ERROR_QUEUE_FULL && !later);
    CHECK(isojit_ticket_id(ticket) &&
          isojit_ticket_failure(ticket, &failure) == ISOJIT_ERROR_PENDING);
    OK(isojit_client_descriptor(client, &descriptor));
    while (isojit_ticket_check(ticket, NULL) == ISOJIT_ERROR_PENDING) {
        CHECK(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 120000) == 1);
        OK(isojit_client_poll(client));
    }
    OK(isojit_ticket_failure(ticket, &failure));
    CHECK(failure.kind == ISOJIT_FAILURE_TIMED_OUT && failure.reason_length > 0 &&
          !failure.bailout);
    CHECK(!isojit_ticket_cancel(ticket, &done) && !done &&
          !isojit_ticket_set_priority(ticket, 1, &done) && !done);
    OK(isojit_client_submit(client, waiting, NULL));
    INVALID(isojit_task_tier(waiting, 1));
    OK(isojit_client_shutdown(client, PATIENCE));
    isojit_task_free(waiting);

    uint64_t successes;
    CHECK(!isojit_statistics_count(statistics, ISOJIT_EVENT_SUCCESS, &successes) && successes == 2);
    INVALID(isojit_statistics_count(statistics, 99, &successes));
    INVALID(isojit_statistics_print(statistics, NULL, NULL));
    OK(isojit_statistics_print(statistics, append, printed));
    GIVES(printed, "hello\n");
    GIVES(printed, "\nCompilations");
    OK(isojit_event_log_check(log));
    CHECK(lseek(trace, 0, SEEK_END) > 0 && close(trace) == 0);
    isojit_event_log_free(log);
    isojit_client_free(client);
    CHECK(isojit_ticket_wait(ticket, 0, NULL) == ISOJIT_ERROR_FAILED);
    isojit_ticket_free(ticket);
    isojit_statistics_free(statistics);
    CHECK(finalised == 2);
}

static void nulls_and_unknown_numbers(void) {
    int finalised = 0;
    isojit_builder *builder = builder_for(NULL), *none;
    isojit_task *task = task_of("");
    isojit_isolate *isolate;
    isojit_client *client;
    isojit_listener listener = {sizeof listener, 0, &finalised, count, on_event, 0, 0};
    isojit_compilable compilable = {sizeof compilable, 0, &finalised, count, NULL, NULL};
    isojit_compiler compiler = {
        .struct_size = sizeof compiler, .data = &finalised, .finalise = count};
    const isojit_status statuses[] = {isojit_isolate_current_exe(NULL),
                                      isojit_isolate_command(NULL, 1, &isolate),
                                      isojit_isolate_thread(NULL, &isolate),
                                      isojit_isolate_thread(&compiler, &isolate),
                                      isojit_serve_if_isolate(&compiler),
                                      isojit_serve_if_isolate(NULL),
                                      isojit_isolate_arg(NULL, NULL, 0),
                                      isojit_isolate_env(NULL, NULL, 0, NULL, 0),
                                      isojit_isolate_current_dir(NULL, NULL, 0),
                                      isojit_builder_new(NULL, &none),
                                      isojit_builder_set(NULL, ISOJIT_OPTION_SPIN, 0),
                                      isojit_builder_set(builder, 999, 0),
                                      isojit_builder_setup(builder, NULL, 1),
                                      isojit_builder_setup(builder, "", SIZE_MAX),
                                      isojit_builder_identity(NULL, NULL, 0),
                                      isojit_builder_listener(NULL, &listener),
                                      isojit_builder_listener(builder, NULL),
                                      isojit_builder_log(builder, NULL, &finalised, count),
                                      isojit_builder_output(NULL, append, &finalised, count),
                                      isojit_builder_crash_at(builder, NULL, 0, 0, 0),
                                      isojit_builder_trace(builder, -1),
                                      isojit_builder_trace(builder, 999),
                                      isojit_builder_event_log(builder, NULL),
                                      isojit_builder_statistics(builder, NULL),
                                      isojit_event_log_create(NULL, 0, NULL),
                                      isojit_event_log_check(NULL),
                                      isojit_statistics_new(0, NULL),
                                      isojit_statistics_count(NULL, 0, NULL),
                                      isojit_statistics_print(NULL, append, NULL),
                                      isojit_client_start(NULL, &client),
                                      isojit_client_start(builder, NULL),
                                      isojit_client_submit(NULL, task, NULL),
                                      isojit_client_poll(NULL),
                                      isojit_client_descriptor(NULL, NULL),
                                      isojit_client_stats(NULL, NULL),
                                      isojit_client_shutdown(NULL, 0),
                                      isojit_task_new(NULL, 0, NULL, 0, NULL),
                                      isojit_task_append(task, NULL, 1),
                                      isojit_task_tier(NULL, 0),
                                      isojit_task_priority(NULL, 0),
                                      isojit_task_deadline(NULL, 1),
                                      isojit_task_memory_limit(NULL, 1),
                                      isojit_task_compilable(NULL, &compilable),
                                      isojit_task_compilable(task, NULL),
                                      isojit_task_listener(NULL, &listener),
                                      isojit_task_lend(task, 0, &finalised, count, NULL),
                                      isojit_ticket_wait(NULL, 0, NULL),
                                      isojit_ticket_check(NULL, NULL),
                                      isojit_ticket_failure(NULL, NULL),
                                      isojit_ticket_cancel(NULL, NULL),
                                      isojit_ticket_set_priority(NULL, 0, NULL)};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++) INVALID(statuses[i]);
    CHECK(finalised == 8 && !isolate && !none && !client && isojit_ticket_id(NULL) == 0);
    listener.events = 1u << 31;
    INVALID(isojit_builder_listener(builder, &listener));
    listener.events = 0, listener.flags = 1u << 31;
    INVALID(isojit_task_listener(task, &listener));
    size_t length;
    const char *message = isojit_error_message(&length);
    CHECK(finalised == 10 && length == strlen(message) && strstr(message, "flag") &&
          strchr(isojit_version(), '.'));
    OK(isojit_builder_setup(builder, ISOJIT_LITERAL("refuse")));
    CHECK(isojit_client_start(builder, &client) == ISOJIT_ERROR_UNAVAILABLE);
    GIVES(isojit_error_message(NULL), "no such target");
    INVALID(isojit_client_start(builder, &client));
    isojit_builder_free(builder), isojit_task_free(task);
    isojit_isolate_free(NULL), isojit_builder_free(NULL), isojit_client_free(NULL),
        isojit_task_free(NULL);
    isojit_ticket_free(NULL), isojit_event_log_free(NULL), isojit_statistics_free(NULL);
}

// On the heap, so that valgrind sees any access past a struct's size.
static void *sized(const void *from, size_t known, uint32_t size) {
    char *copy = calloc(1, size);
    memcpy(copy, from, known < size ? known : size);
    memcpy(copy, &size, sizeof size);
    return copy;
}

static void shorter_and_longer_structs(void) {
    int finalised = 0;
    isojit_listener whole = {sizeof whole, 1u << ISOJIT_EVENT_SUCCESS, heard, NULL, on_event, 0, 0};
    isojit_builder *builder = builder_for(NULL);
    isojit_listener *shorter = sized(&whole, sizeof whole, 32),
                    *longer = sized(&whole, sizeof whole, 56);
    OK(isojit_builder_listener(builder, shorter));
    OK(isojit_builder_listener(builder, longer));
    longer->data = &finalised, longer->finalise = count, ((char *)longer)[50] = 1;
    INVALID(isojit_builder_listener(builder, longer));
    CHECK(finalised == 1);
    for (whole.struct_size = 0; whole.struct_size < 32; whole.struct_size++)
        INVALID(isojit_builder_listener(builder, &whole));
    isojit_client *client = start(builder);
    heard[0] = 0;
    run(client, "");
    GIVES(heard, " success//a success//a");
    isojit_stats blank = {0}, *few = sized(&blank, sizeof blank, 8),
                 *many = sized(&blank, sizeof blank, sizeof blank + 8);
    ((char *)many)[sizeof blank + 4] = 9;
    CHECK(!isojit_client_stats(client, few) && few->isolates == 1);
    CHECK(!isojit_client_stats(client, many) && many->struct_size == sizeof blank &&
          ((char *)many)[sizeof blank + 4] == 9);
    INVALID(isojit_client_stats(client, &blank));
    free(shorter), free(longer), free(few), free(many);
    isojit_client_free(client);
}

static void freeing_in_any_order(const char *scripted) {
    for (int order = 0; order < 24; order++) {
        int finalised = 0, left[] = {0, 1, 2, 3};
        isojit_builder *builder = builder_for(scripted);
        isojit_task *task = task_of("heed-cancel");
        isojit_client *client;
        isojit_ticket *ticket;
        isojit_client_handle handle;
        OK(isojit_builder_log(builder, ignore_log, &finalised, count));
        OK(isojit_task_lend(task, 0, &finalised, count, &handle));
        OK(isojit_client_start(builder, &client));
        OK(isojit_client_submit(client, task, &ticket));
        for (int n = 4, rest = order; n > 0; rest /= n--) {
            int pick = left[rest % n];
            left[rest % n] = left[n - 1];
            if (pick == 0) isojit_builder_free(builder);
            if (pick == 1) isojit_client_free(client);
            if (pick == 2) isojit_task_free(task);
            if (pick == 3) isojit_ticket_free(ticket);
        }
        CHECK(finalised == 2);
    }
}

int main(int argc, char **argv) {
    isojit_compiler compiler = test_compiler();
    OK(isojit_serve_if_isolate(&compiler));
    CHECK(argc == 2);
    with_the_c_compiler(builder_for(NULL));

    int finalised = 0;
    isojit_isolate *thread;
    isojit_builder *builder;
    compiler.data = &finalised, compiler.finalise = count;
    OK(isojit_isolate_thread(&compiler, &thread));
    OK(isojit_builder_new(thread, &builder));
    isojit_isolate_free(thread);
    with_the_c_compiler(builder);
    while (!__atomic_load_n(&finalised, __ATOMIC_SEQ_CST)) usleep(1000);

    with_the_rust_compiler(argv[1]);
    built_in_listeners_of_one_task(argv[1]);
    nulls_and_unknown_numbers();
    shorter_and_longer_structs();
    freeing_in_any_order(argv[1]);
    return 0;
}
