// Preloaded, it makes threads pause at random, as they do on a crowded machine. `.ci/pauses` uses
// it.
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);

// In the default model, a thread's first access may itself allocate.
static __thread uint64_t state __attribute__((tls_model("initial-exec")));
static __thread uint64_t calls __attribute__((tls_model("initial-exec")));
static uint64_t longest_ns;

__attribute__((constructor)) static void read_longest(void) {
    const char *milliseconds = getenv("PAUSE_MS");
    longest_ns = milliseconds ? strtoull(milliseconds, NULL, 10) * 1000000 : 0;
}

static uint64_t below(uint64_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 24) % limit;
}

static void maybe_pause(void) {
    int saved = errno;
    struct timespec time;
    if (calls++ == 0) {
        // No seed can repeat a schedule, so each thread of each run gets another.
        clock_gettime(CLOCK_MONOTONIC, &time);
        state = (uint64_t)time.tv_nsec ^ (uintptr_t)&state;
    }
    // Pauses thin out, so that a thread with much to do still ends.
    if (longest_ns && below(40 + calls / 4) == 0) {
        uint64_t ns = below(longest_ns) >> below(10);
        time = (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
        nanosleep(&time, NULL);
    }
    errno = saved;
}

void *malloc(size_t size) {
    maybe_pause();
    return __libc_malloc(size);
}

void free(void *block) {
    maybe_pause();
    __libc_free(block);
}
