// What hosts do to a library. Usage: host CASE SCRIPTED, in a scratch folder.
// Every signal goes to this process, its children or its own isolates.
#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EVENTUALLY(condition) \
    for (int tries = 0; !(condition); usleep(1000)) CHECK(++tries < 120000)

static const char *scripted;
static volatile sig_atomic_t signals;

static void on_signal(int number) { (void)number, signals = signals + 1; }

static isojit_client *with(isojit_option option, uint64_t value) {
    isojit_builder *builder = builder_for(scripted);
    OK(isojit_builder_set(builder, option, value));
    return start(builder);
}

static isojit_client *plain(void) { return with(ISOJIT_OPTION_ISOLATES, 1); }

static pid_t pid_of(isojit_client *client) {
    pid_t pid = atoi(run(client, "pid"));
    CHECK(pid > 1);
    return pid;
}

// What follows `key` in a thread's status, or "" once it is gone.
static const char *status_of(pid_t thread, const char *key) {
    static char text[4096];
    snprintf(text, sizeof text, "/proc/%d/status", thread);
    int file = open(text, O_RDONLY);
    ssize_t length = file < 0 ? 0 : read(file, text, sizeof text - 1);
    if (file >= 0) close(file);
    text[length > 0 ? length : 0] = 0;
    const char *found = strstr(text, key);
    return found ? found + strlen(key) + 1 : "";
}

static int is_gone(pid_t pid) { return strchr("Z", *status_of(pid, "State:")) != NULL; }

// The numbers in a folder of /proc, ending with 0.
static int list(const char *path, pid_t numbers[256]) {
    int found = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    for (struct dirent *entry; (entry = readdir(folder)) && found < 255;) {
        if (atoi(entry->d_name)) numbers[found++] = atoi(entry->d_name);
    }
    numbers[found] = 0;
    closedir(folder);
    return found;
}

static void succeeded(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void keeps_its_signals(void) {
    struct sigaction before[32] = {0}, after = {0};
    int ends[2];
    pid_t threads[256];
    signal(SIGPIPE, SIG_DFL), signal(SIGUSR2, SIG_IGN);
    for (int number = 1; number < 32; number++) sigaction(number, NULL, &before[number]);
    for (uint64_t manual = 0; manual < 2; manual++) {
        isojit_builder *builder = builder_for(scripted);
        CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
        OK(isojit_builder_trace(builder, ends[1]));
        OK(isojit_builder_set(builder, ISOJIT_OPTION_MANUAL_DISPATCH, manual));
        isojit_client *client = start(builder);
        GIVES(run(client, "say hello; kill"), "SIGKILL");
        GIVES(run(client, "panic"), "panicked");
        // Rust's own start ignores SIGPIPE; nothing else is inherited.
        pid_t isolate = pid_of(client);
        CHECK(strtoull(status_of(isolate, "SigBlk:"), NULL, 16) == 0);
        CHECK((strtoull(status_of(isolate, "SigIgn:"), NULL, 16) & 0x7fffffff) ==
              1u << (SIGPIPE - 1));
        list("/proc/self/task", threads);
        for (pid_t *thread = threads; *thread; thread++) {
            uint64_t blocked = strtoull(status_of(*thread, "SigBlk:"), NULL, 16);
            uint64_t hosts = 1u << (SIGINT - 1) | 1u << (SIGCHLD - 1) | 1u << (SIGPROF - 1) |
                             1u << (SIGPIPE - 1);
            CHECK(*thread == getpid() ? blocked == 0
                                      : (blocked & hosts) == hosts || is_gone(*thread));
        }
        isojit_client_free(client);
    }
    for (int number = 1; number < 32; number++) {
        CHECK(sigaction(number, NULL, &after) == 0 &&
              after.sa_handler == before[number].sa_handler);
    }
}

static void reap(int number) {
    while (waitpid(-1, &number, WNOHANG) > 0) continue;
}

static void ignores_or_reaps_children(void) {
    for (int i = 0; i < 2; i++) {
        signal(SIGCHLD, i ? reap : SIG_IGN);
        isojit_client *client = plain();
        for (int crash = 0; crash < 5; crash++) GIVES(run(client, "segv"), "crashed: the isolate ");
        pid_t last = pid_of(client);
        isojit_client_free(client);
        CHECK(is_pooled(scripted) || is_remote(scripted) || is_gone(last));
    }
}

// Behind a proxy each task may meet another compiler, so there the client must have kept its relay.
static int keeps_isolate(isojit_client *client, pid_t first) {
    pid_t now = pid_of(client);
    isojit_stats stats = {.struct_size = sizeof stats};
    OK(isojit_client_stats(client, &stats));
    return is_remote(scripted) ? stats.isolates_started == 1 : now == first;
}

static void *start_client(void *first_pid) {
    isojit_client *client = plain();
    *(pid_t *)first_pid = pid_of(client);
    return client;
}

static void starts_on_a_thread_that_exits(void) {
    pthread_t thread;
    pid_t first;
    void *client;
    CHECK(!pthread_create(&thread, NULL, start_client, &first) && !pthread_join(thread, &client));
    CHECK(keeps_isolate(client, first));
}

// A child that runs `host`, and the isolate of which it tells.
static pid_t host_with_isolate(void (*host)(int), pid_t *isolate) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) host(ends[1]), _exit(0);
    close(ends[1]);
    CHECK(read(ends[0], isolate, sizeof *isolate) == sizeof *isolate);
    return child;
}

static int keep_alive[2];

// Its own forked child lives on, and must not keep the isolate alive.
static void spinning_host(int report) {
    isojit_client *client = plain();
    pid_t isolate = pid_of(client);
    submit(client, task_of("touch spinning; spin"));
    if (fork() == 0) _exit(close(keep_alive[1]) || read(keep_alive[0], &isolate, 1));
    EVENTUALLY(access("spinning", F_OK) == 0);
    CHECK(write(report, &isolate, sizeof isolate) > 0);
    pause();
}

static void is_killed(void) {
    for (int stopped = 0; stopped < 2; stopped++) {
        pid_t isolate;
        CHECK(pipe2(keep_alive, O_CLOEXEC) == 0);
        pid_t host = host_with_isolate(spinning_host, &isolate);
        if (stopped) kill(isolate, SIGSTOP);
        CHECK(kill(host, SIGKILL) == 0 && waitpid(host, NULL, 0) == host);
        EVENTUALLY(is_gone(isolate));
        close(keep_alive[1]), unlink("spinning");
    }
}

static void gets_ctrl_c(void) {
    CHECK(setpgid(0, 0) == 0);
    signal(SIGINT, on_signal);
    isojit_client *client = plain();
    pid_t isolate = pid_of(client);
    CHECK(kill(-getpid(), SIGINT) == 0 && signals == 1 && keeps_isolate(client, isolate));
}

static void forks_with_work_in_flight(void) {
    isojit_client *client = with(ISOJIT_OPTION_QUEUE_CAPACITY, 1000);
    pid_t isolate = pid_of(client);
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < 100; i++) isojit_ticket_free(submit(client, task_of("frontend 1")));
        isojit_ticket *ticket = submit(client, task_of("emit parent's"));
        pid_t child = fork();
        if (child == 0) {
            uint32_t done;
            CHECK(isojit_client_submit(client, task_of(""), NULL) == ISOJIT_ERROR_FORKED);
            CHECK(isojit_ticket_wait(ticket, PATIENCE, NULL) == ISOJIT_ERROR_FORKED);
            CHECK(isojit_client_shutdown(client, 0) == ISOJIT_ERROR_FORKED);
            CHECK(!isojit_ticket_cancel(ticket, &done) && !done);
            isojit_client_free(client), isojit_ticket_free(ticket);
            client = plain();
            // A pool lends its isolates to parent and child alike.
            CHECK(pid_of(client) != isolate || is_pooled(scripted) || is_remote(scripted));
            isojit_client_free(client);
            _exit(0);
        }
        succeeded(child);
        GIVES(outcome(ticket), "parent's");
    }
    CHECK(pid_of(client) == isolate || is_pooled(scripted) || is_remote(scripted));
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void is_profiled(void) {
    struct sigaction action = {.sa_handler = on_signal}; // without SA_RESTART
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (uint64_t manual = 0; manual < 2; manual++) {
        isojit_client *client = with(ISOJIT_OPTION_MANUAL_DISPATCH, manual);
        for (int i = 0; i < 50; i++) GIVES(run(client, "frontend 1; emit-many 300000"), "xxx");
        isojit_task *task = task_of("sleep");
        OK(isojit_task_deadline(task, MILLISECONDS(100)));
        uint64_t began = now();
        isojit_ticket *ticket = submit(client, task);
        isojit_status early = isojit_ticket_wait(ticket, MILLISECONDS(20), NULL);
        CHECK(now() - began >= MILLISECONDS(early == ISOJIT_ERROR_PENDING ? 20 : 100));
        GIVES(outcome(ticket), "timed_out");
        CHECK(now() - began >= MILLISECONDS(100));
        isojit_client_free(client);
    }
    CHECK(signals > 10);
}

static void stop_self(void *data, isojit_compilation compilation, uint32_t kind,
                      const void *question, size_t length, isojit_reply reply) {
    (void)data, (void)compilation, (void)kind, (void)question, (void)length, (void)reply;
    raise(SIGSTOP);
}

static void pausing_host(int report) {
    isojit_client *client = with(ISOJIT_OPTION_DEADLINE, MILLISECONDS(400));
    pid_t isolate = pid_of(client);
    CHECK(write(report, &isolate, sizeof isolate) > 0);
    isojit_task *task = task_of("query; touch answered; await resumed; emit done");
    OK(isojit_task_compilable(
        task, &(isojit_compilable){.struct_size = sizeof(isojit_compilable), .query = stop_self}));
    GIVES(outcome(submit(client, task)), "done");
}

// The host stops in a query, and later both stop, each time for longer than the deadline.
static void pauses(void) {
    // A worker, which goes on running, rightly charges an isolate that was stopped.
    unsetenv("CLUSTER");
    pid_t isolate, host = host_with_isolate(pausing_host, &isolate);
    CHECK(waitpid(host, NULL, WUNTRACED) == host);
    usleep(500000);
    kill(host, SIGCONT);
    EVENTUALLY(access("answered", F_OK) == 0);
    kill(host, SIGSTOP), kill(isolate, SIGSTOP);
    usleep(500000);
    close(creat("resumed", 0600));
    kill(isolate, SIGCONT), kill(host, SIGCONT);
    succeeded(host);
}

static long faults_in_touching(char *heap, size_t bytes) {
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    for (size_t i = 0; i < bytes; i += 4096) heap[i]++;
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
}

// A copying fork would write-protect every page, so that each faults again.
static void has_a_large_heap(void) {
    const size_t reserved = 4ul << 30, touched = 32 << 20;
    char *heap = mmap(NULL, reserved, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(heap != MAP_FAILED);
    madvise(heap, reserved, MADV_NOHUGEPAGE);
    long first = faults_in_touching(heap, touched);
    pid_of(plain());
    CHECK(faults_in_touching(heap, touched) < first / 10);
}

static int inheritable(void) {
    int found = 0;
    for (int fd = 0; fd < 256; fd++) found += fcntl(fd, F_GETFD) == 0;
    return found;
}

static void has_descriptors(void) {
    // To its host a relay is a child like any other, and a thousand would only take longer.
    unsetenv("CLUSTER");
    pid_t numbers[256];
    CHECK(open("secret", O_CREAT | O_RDWR, 0600) >= 0);
    int without = list("/proc/self/fd", numbers), inherited = inheritable();
    isojit_client *client = plain();
    CHECK(!strstr(run(client, "fds"), "secret"));
    CHECK(inheritable() == inherited);
    // The counts of docs/pool.md and docs/supervision.md. There are more during a start or a lease.
    int idle = without + (is_pooled(scripted) ? 5 : 12);
    EVENTUALLY(list("/proc/self/fd", numbers) == idle);
    for (int restart = 0; restart < 1000; restart++) GIVES(run(client, "kill"), "crashed");
    pid_of(client);
    EVENTUALLY(list("/proc/self/fd", numbers) == idle);
    isojit_client_free(client);

    // With each number to spare it is an error or it works, and nothing stays open.
    struct rlimit limit, tight;
    getrlimit(RLIMIT_NOFILE, &limit);
    isojit_status status = ISOJIT_ERROR_IO;
    for (tight = limit, tight.rlim_cur = 4; status; tight.rlim_cur++) {
        isojit_builder *builder = builder_for(scripted);
        CHECK(setrlimit(RLIMIT_NOFILE, &tight) == 0 && tight.rlim_cur < 100);
        status = isojit_client_start(builder, &client);
        if (status) GIVES(isojit_error_message(NULL), "open files");
        isojit_client_free(client), isojit_builder_free(builder);
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0 && list("/proc/self/fd", numbers) == without);
    }

    close(0), close(1);
    GIVES(run(plain(), "emit without standard streams"), "without");
}

static void is_unprivileged(void) {
    // Only root can make a full /dev/shm, in a mount namespace of its own.
    if (unshare(CLONE_NEWNS) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0) {
        CHECK(mount("full", "/dev/shm", "tmpfs", 0, "size=4k,nr_inodes=1") == 0);
    }
    CHECK(getuid() != 0 || (setgid(65534) == 0 && setuid(65534) == 0));
    isojit_client *client = with(ISOJIT_OPTION_MEMORY_LIMIT, 32 << 20);
    GIVES(run(client, "allocate"), "out_of_memory");
    GIVES(run(client, "emit-many 1000000"), "xxx");
}

static long wake_ups(pid_t isolate) {
    pid_t threads[256];
    list("/proc/self/task", threads);
    long total = atol(status_of(isolate, "\nvoluntary_ctxt_switches:"));
    for (pid_t *thread = threads; *thread; thread++) {
        if (*thread != getpid()) total += atol(status_of(*thread, "\nvoluntary_ctxt_switches:"));
    }
    return total;
}

// There comes a stretch of many ticks in which nothing wakes.
static void is_idle(void) {
    pid_t isolate = pid_of(with(ISOJIT_OPTION_MEMORY_LIMIT, 1 << 30));
    long before = -1;
    for (int tries = 0; wake_ups(isolate) != before; usleep(300000)) {
        CHECK(++tries < 100);
        before = wake_ups(isolate);
    }
    CHECK(before > 0 && *status_of(isolate, "State:") == 'S');
}

#define CASE(name) \
    if (strcmp(argv[1], #name) == 0) return name(), 0

int main(int argc, char **argv) {
    CHECK(argc == 3);
    scripted = argv[2];
    CASE(keeps_its_signals);
    CASE(ignores_or_reaps_children);
    CASE(starts_on_a_thread_that_exits);
    CASE(is_killed);
    CASE(gets_ctrl_c);
    CASE(forks_with_work_in_flight);
    CASE(is_profiled);
    CASE(pauses);
    CASE(has_a_large_heap);
    CASE(has_descriptors);
    CASE(is_unprivileged);
    CASE(is_idle);
    return 2;
}
