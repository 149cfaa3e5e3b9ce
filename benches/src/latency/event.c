// Prints the nanoseconds of a waited-for event, measured as ours.rs does. Usage: event COUNT CPU
#define _GNU_SOURCE
#include <isojit.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) \
    ((call) ? (fprintf(stderr, "%s\n", isojit_error_message(NULL)), exit(1)) : (void)0)

typedef struct {
    uint64_t count, cpu;
} Order;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void events(isojit_job job, uint64_t count) {
    isojit_graph graph = {.struct_size = sizeof graph, .node_count = 1};
    while (count--) CHECK(isojit_job_tier_finished(job, ISOJIT_STAGE_FRONTEND, &graph));
}

static void compile(void *state, isojit_job job) {
    isojit_job_info info = {.struct_size = sizeof info};
    Order order;
    cpu_set_t only;
    (void)state;
    CHECK(isojit_job_describe(job, &info));
    memcpy(&order, info.request, sizeof order);
    CPU_ZERO(&only);
    CPU_SET(order.cpu, &only);
    CHECK(sched_setaffinity(0, sizeof only, &only));
    events(job, order.count / 10);
    double start = now();
    events(job, order.count);
    double each = (now() - start) / (double)order.count;
    CHECK(isojit_job_succeed(job, &each, sizeof each, NULL, NULL));
}

static void on_event(void *nodes, isojit_compilation compilation, const isojit_event *event) {
    (void)compilation;
    *(uint64_t *)nodes += event->node_count;
}

int main(int argc, char **argv) {
    isojit_compiler compiler = {.struct_size = sizeof compiler, .compile = compile};
    CHECK(isojit_serve_if_isolate(&compiler));
    if (argc != 3) return 2;
    Order order = {strtoull(argv[1], NULL, 10), strtoull(argv[2], NULL, 10)};
    uint64_t nodes = 0;
    isojit_listener listener = {.struct_size = sizeof listener,
                                .events = 1u << ISOJIT_EVENT_TIER_FINISHED,
                                .data = &nodes,
                                .on_event = on_event};
    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_client *client;
    isojit_task *task;
    isojit_ticket *ticket;
    isojit_code code = {.struct_size = sizeof code};
    double each;
    CHECK(isojit_isolate_current_exe(&isolate));
    CHECK(isojit_builder_new(isolate, &builder));
    CHECK(isojit_builder_listener(builder, &listener));
    CHECK(isojit_builder_set(builder, ISOJIT_OPTION_MEMORY_LIMIT, 2ull << 30));
    CHECK(isojit_client_start(builder, &client));
    CHECK(isojit_task_new(ISOJIT_LITERAL("probe"), &order, sizeof order, &task));
    CHECK(isojit_client_submit(client, task, &ticket));
    CHECK(isojit_ticket_wait(ticket, ISOJIT_UNLIMITED, &code));
    memcpy(&each, code.bytes, sizeof each);
    printf("%f\n", each);
    isojit_client_free(client);
    return nodes != order.count + order.count / 10;
}
