// Hosts that are short of something, or change under the library. Usage: conditions CASE COMMAND...,
// in a scratch folder.
#include "support.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char **command;

static isojit_builder *plain(void) {
    isojit_isolate *isolate;
    isojit_builder *builder;
    OK(isojit_isolate_command(TEXT(command[0]), &isolate));
    for (char **word = command + 1; *word; word++) OK(isojit_isolate_arg(isolate, TEXT(*word)));
    OK(isojit_builder_new(isolate, &builder));
    isojit_isolate_free(isolate);
    return builder;
}

static void log_events(isojit_builder *builder) {
    isojit_event_log *log;
    OK(isojit_event_log_create(TEXT("events.jsonl"), &log));
    OK(isojit_builder_event_log(builder, log));
    isojit_event_log_free(log);
}

static void set_limit(int resource, rlim_t value) {
    struct rlimit limit;
    CHECK(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = value;
    CHECK(setrlimit(resource, &limit) == 0);
}

static void leave_address_space(rlim_t mebibytes) {
    char text[128] = "";
    int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    set_limit(RLIMIT_AS, (rlim_t)atol(text) * (rlim_t)getpagesize() + (mebibytes << 20));
}

static int entries(const char *path) {
    int found = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    for (struct dirent *entry; (entry = readdir(folder));) found += entry->d_name[0] != '.';
    closedir(folder);
    return found;
}

// Prints the first isolate's process, and waits to be killed.
static void hangs_under(void) {
    isojit_client *client = start(plain());
    submit(client, task_of("touch hanging; sleep"));
    while (access("hanging", F_OK) != 0) usleep(1000);
    CHECK(unlink("hanging") == 0);
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    for (struct dirent *entry; (entry = readdir(threads));) {
        char path[300], child[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/children", entry->d_name);
        int file = open(path, O_RDONLY);
        if (file >= 0 && read(file, child, sizeof child - 1) > 0) dprintf(1, "%s\n", child);
    }
    pause();
}

static void is_short_of_address_space(void) {
    isojit_builder *builder = plain();
    log_events(builder);
    OK(isojit_builder_dump(builder, TEXT("dumps"), ISOJIT_DUMP_FORMAT_SALVER));
    isojit_client *client = start(builder);
    GIVES(run(client, "emit warm"), "warm");
    leave_address_space(300);
    GIVES(run(client, "emit-many 209715200"), "xxx");
    leave_address_space(100);
    GIVES(run(client, "emit-many 67108864; error-with-code"), "error: xxx");
    GIVES(run(client, "emit-many 40000000; dump-code; emit lost"), "lost");
    GIVES(run(client, "emit-many 209715200; in-file"), "the host has no memory");
    GIVES(run(client, "suppliers huge; error the trace is lost"), "the trace is lost");
    leave_address_space(100);
    GIVES(run(client, "emit-many 209715200"), "out_of_memory: the host has no memory");
    GIVES(run(client, "emit next"), "next");
}

static void is_short_of_descriptors(void) {
    isojit_client *client = start(plain());
    const char *first = strdup(run(client, "pid"));
    set_limit(RLIMIT_NOFILE, 0);
    GIVES(run(client, "emit code; in-file"), "bailout: the host has no descriptor to spare");
    GIVES(run(client, "pid"), first);
    // The supervisor must still hear of a death.
    GIVES(run(client, "abort"), "SIGABRT");
    isojit_client_free(client);
    free((void *)first);
}

// With any number of descriptors, a start fails and says why, or else the limit holds.
static void starts_with_few_descriptors(void) {
    for (rlim_t limit = 8;; limit++) {
        isojit_client *client;
        isojit_builder *builder = plain();
        OK(isojit_builder_set(builder, ISOJIT_OPTION_MEMORY_LIMIT, 32 << 20));
        set_limit(RLIMIT_NOFILE, limit);
        isojit_status status = isojit_client_start(builder, &client);
        if (status == ISOJIT_OK) return GIVES(run(client, "allocate"), "out_of_memory");
        GIVES(isojit_error_message(NULL), "Too many open files");
        isojit_builder_free(builder);
    }
}

// The test hides /proc.
static void cannot_measure(void) {
    isojit_client *client;
    CHECK(isojit_client_start(plain(), &client) == ISOJIT_ERROR_UNAVAILABLE);
    GIVES(isojit_error_message(NULL), "it cannot be held to limits: /proc/");
}

// The test gives it a namespace whose numbers are not those of its /proc.
static void has_another_proc(void) {
    isojit_builder *builder = plain();
    OK(isojit_builder_set(builder, ISOJIT_OPTION_MEMORY_LIMIT, 32 << 20));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_DEADLINE, MILLISECONDS(20000)));
    GIVES(run(start(builder), "allocate"), "out_of_memory");
}

static void closes_its_standard_streams(void) {
    int errors = dup(2), nothing = open("/dev/null", O_RDWR);
    CHECK(errors >= 0 && nothing >= 0);
    for (int fd = 0; fd < 3; fd++) close(fd);
    isojit_builder *builder = plain();
    log_events(builder);
    OK(isojit_builder_dump(builder, TEXT("dumps"), ISOJIT_DUMP_FORMAT_BGV));
    isojit_client *client = start(builder);
    isojit_ticket *kept = submit(client, task_of("dump 3; emit code; in-file"));
    OK(isojit_ticket_wait(kept, PATIENCE, NULL));
    int taken = 0;
    for (int fd = 0; fd < 3; fd++) {
        taken += fcntl(fd, F_GETFD) != -1;
        dup2(fd == 2 ? errors : nothing, fd);
    }
    CHECK(taken == 0);
    GIVES(run(client, "emit next"), "next");
}

static void changes_its_directory(void) {
    char before[4096];
    CHECK(getcwd(before, sizeof before) && mkdir("elsewhere", 0700) == 0);
    isojit_builder *dumping = plain(), *diagnosing = plain();
    OK(isojit_builder_dump(dumping, TEXT("dumps"), ISOJIT_DUMP_FORMAT_BGV));
    OK(isojit_builder_diagnostics(diagnosing, TEXT("bundles")));
    isojit_client *dumper = start(dumping), *client = start(diagnosing);
    CHECK(chdir("elsewhere") == 0);
    run(dumper, "dump 3");
    CHECK(strcmp(run(client, "1:abort; cwd"), before) == 0);
    CHECK(entries(".") == 0 && entries("../dumps") == 1 && entries("../bundles") == 1);
}

static void refuse_call(unsigned number) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {4, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

#define IS_NAMED(call)                                         \
    refuse_call(SYS_##call);                                   \
    CHECK(isojit_client_start(plain(), &client) != ISOJIT_OK); \
    GIVES(isojit_error_message(NULL), #call ": Operation not permitted")

// Each comes earlier in a start than those before it.
static void is_refused_calls(void) {
    isojit_client *client;
    IS_NAMED(execveat);
    IS_NAMED(setpgid);
    IS_NAMED(pipe2);
    IS_NAMED(socketpair);
    IS_NAMED(memfd_create);
    IS_NAMED(timerfd_create);
    IS_NAMED(epoll_create1);
}

static long wake_ups(void) {
    struct rusage all, own;
    CHECK(getrusage(RUSAGE_SELF, &all) == 0 && getrusage(RUSAGE_THREAD, &own) == 0);
    return all.ru_nvcsw - own.ru_nvcsw;
}

// There comes a stretch of many ticks in which nothing wakes, and the deadline holds after it.
static void stops_polling(void) {
    isojit_builder *builder = plain();
    OK(isojit_builder_set(builder, ISOJIT_OPTION_MANUAL_DISPATCH, 1));
    OK(isojit_builder_set(builder, ISOJIT_OPTION_DEADLINE, MILLISECONDS(1000)));
    isojit_client *client = start(builder);
    const char *scripts[][2] = {{"emit ended", "ended"}, {"try-query; spin", "timed_out"}};
    for (int index = 0; index < 2; index++) {
        isojit_ticket *ticket = submit(client, task_of(scripts[index][0]));
        long before = -1;
        for (int tries = 0; wake_ups() != before; usleep(300000)) {
            CHECK(++tries < 100);
            before = wake_ups();
        }
        GIVES(outcome(ticket), scripts[index][1]);
    }
}

// The counts that docs/supervision.md gives.
static void counts_descriptors_and_threads(void) {
    int descriptors = entries("/proc/self/fd");
    for (int count = 1; count <= 3; count++) {
        int threads = entries("/proc/self/task");
        isojit_builder *builder = plain();
        OK(isojit_builder_set(builder, ISOJIT_OPTION_ISOLATES, count));
        start(builder);
        descriptors += 2 + 10 * count;
        // A client has one more while it looks at the free memory.
        for (int tries = 0; entries("/proc/self/fd") != descriptors; usleep(1000))
            CHECK(++tries < 120000);
        CHECK(entries("/proc/self/task") - threads == 1 + count);
    }
}

#define CASE(name) \
    if (strcmp(argv[1], #name) == 0) return name(), 0

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    command = argv + 2;
    CASE(hangs_under);
    CASE(is_short_of_address_space);
    CASE(is_short_of_descriptors);
    CASE(starts_with_few_descriptors);
    CASE(cannot_measure);
    CASE(has_another_proc);
    CASE(closes_its_standard_streams);
    CASE(changes_its_directory);
    CASE(is_refused_calls);
    CASE(stops_polling);
    CASE(counts_descriptors_and_threads);
    return 2;
}
