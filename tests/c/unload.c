// Unloads the library while its threads are at work. Usage: unload LIBRARY SCRIPTED
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <isojit.h>
#include <semaphore.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(function, ...) \
    assert(((__typeof__(&(function)))dlsym(library, #function))(__VA_ARGS__) == ISOJIT_OK)

static sem_t unloaded, finalised;

static void finalise(void *data) {
    sem_wait(&unloaded);
    sem_post(data);
}

int main(int argc, char **argv) {
    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_client *client;
    isojit_task *task;
    isojit_client_handle handle;
    assert(argc == 3 && !dlopen("libisojit.so.0", RTLD_NOW | RTLD_NOLOAD));
    void *library = dlopen(argv[1], RTLD_NOW);
    sem_init(&unloaded, 0, 0), sem_init(&finalised, 0, 0);
    CALL(isojit_isolate_command, argv[2], strlen(argv[2]), &isolate);
    CALL(isojit_builder_new, isolate, &builder);
    CALL(isojit_client_start, builder, &client);
    for (int i = 0; i < 2; i++) {
        CALL(isojit_task_new, NULL, 0, NULL, 0, &task);
        CALL(isojit_task_lend, task, 0, &finalised, finalise, &handle);
        CALL(isojit_client_submit, client, task, NULL);
    }
    dlclose(library);
    // The second task's finaliser shows that the library's thread ran on, and the fork that its
    // handlers do.
    sem_post(&unloaded), sem_post(&unloaded);
    sem_wait(&finalised), sem_wait(&finalised);
    int status;
    pid_t child = fork();
    if (child == 0) _exit(0);
    return waitpid(child, &status, 0) != child || status != 0;
}
