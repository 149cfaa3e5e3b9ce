// A server that runs one pool, and forks workers that borrow from it.

#include "support.h"
#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#define SOCKET "pool.sock"
enum { WORKERS = 4 };

static char messages[TEXT_BYTES];

static void note(void *data, isojit_log_level level, const char *message, size_t length) {
    CHECK(data && (level == ISOJIT_LOG_INFO || level == ISOJIT_LOG_WARNING));
    append(messages, message, length);
}

static isojit_pool *start_pool(const isojit_isolate *compiler, int *finalised) {
    isojit_pool_builder *builder;
    isojit_pool *pool;
    OK(isojit_pool_builder_new(TEXT(SOCKET), compiler, &builder));
    OK(isojit_pool_builder_set(builder, ISOJIT_POOL_OPTION_ISOLATES, 2));
    OK(isojit_pool_builder_set(builder, ISOJIT_POOL_OPTION_WARM, 1));
    OK(isojit_pool_builder_set(builder, ISOJIT_POOL_OPTION_MEMORY_LIMIT, 64 << 20));
    OK(isojit_pool_builder_set(builder, ISOJIT_POOL_OPTION_STALL_LIMIT, PATIENCE));
    INVALID(isojit_pool_builder_set(builder, 999, 1));
    OK(isojit_pool_builder_setup(builder, TEXT("warm")));
    OK(isojit_pool_builder_sandbox(builder, ISOJIT_SANDBOX_BEST_EFFORT));
    INVALID(isojit_pool_builder_sandbox(builder, 0));
    OK(isojit_pool_builder_sandbox_read(builder, TEXT("/usr")));
    OK(isojit_pool_builder_sandbox_env(builder, TEXT("GREETING")));
    OK(isojit_pool_builder_allow_user(builder, 65534));
    OK(isojit_pool_builder_log(builder, note, finalised, count));
    OK(isojit_pool_start(builder, &pool));
    isojit_pool *again;
    INVALID(isojit_pool_start(builder, &again));
    isojit_pool_builder_free(builder);
    return pool;
}

static isojit_client *connect_to_pool(const isojit_isolate *fall_back) {
    isojit_isolate *isolate;
    isojit_builder *builder;
    OK(isojit_isolate_pool(TEXT(SOCKET), &isolate));
    OK(isojit_isolate_pool_user(isolate, 65534));
    if (fall_back) {
        OK(isojit_isolate_fall_back_to(isolate, fall_back));
    }
    OK(isojit_builder_new(isolate, &builder));
    isojit_isolate_free(isolate);
    OK(isojit_builder_setup(builder, TEXT("warm")));
    return start(builder);
}

static void work(isojit_pool *inherited) {
    char text[TEXT_BYTES] = "";
    CHECK(isojit_pool_status_json(inherited, append, text) == ISOJIT_ERROR_FORKED);
    isojit_pool_free(inherited);
    isojit_client *client = connect_to_pool(NULL);
    GIVES(run(client, "env GREETING; emit-setup; in-file"), "hellowarm");
    GIVES(run(client, "segv"), "SIGSEGV");
    GIVES(run(client, "allocate"), "the pool's limit of 64 MiB");
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    isojit_client_free(client);
    // Valgrind would otherwise count the parent's pool as this process's leak.
    execl("/bin/true", "true", (char *)NULL);
    abort();
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && setenv("GREETING", "hello", 1) == 0);
    isojit_isolate *compiler;
    int finalised = 0;
    OK(isojit_isolate_command(TEXT(argv[1]), &compiler));
    isojit_pool *pool = start_pool(compiler, &finalised);

    pid_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = fork();
        if (workers[i] == 0) {
            work(pool);
        }
    }
    for (int i = 0; i < WORKERS; i++) {
        int status;
        CHECK(waitpid(workers[i], &status, 0) == workers[i] && status == 0);
    }
    char own[TEXT_BYTES] = "", asked[TEXT_BYTES] = "";
    OK(isojit_pool_status_json(pool, append, own));
    OK(isojit_pool_status_json_of(TEXT(SOCKET), append, asked));
    GIVES(own, "\"crashes\":4,");
    GIVES(asked, "\"over_memory\":4,");

    OK(isojit_pool_shutdown(pool, PATIENCE));
    CHECK(isojit_pool_status_json(pool, append, own) == ISOJIT_ERROR_SHUTDOWN);
    CHECK(isojit_pool_status_json_of(TEXT(SOCKET), append, own) == ISOJIT_ERROR_UNAVAILABLE);
    isojit_pool_free(pool);
    CHECK(finalised == 1 && access(SOCKET, F_OK) != 0);
    GIVES(messages, "was killed by SIGSEGV");

    isojit_client *client = connect_to_pool(compiler);
    GIVES(run(client, "emit by itself"), "by itself");
    isojit_client_free(client);
    isojit_isolate_free(compiler);
    return 0;
}
