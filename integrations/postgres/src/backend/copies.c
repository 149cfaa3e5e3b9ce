#include "copies.h"
// The others need that one first.
#include <sys/mman.h>
#include <unistd.h>

#include "../shared/board.h"

enum { MOST_COPIES = 256, MOST_BYTES = 4 << 20 };

typedef struct Copy {
    // The shape's contents, in pages of their own. It is null if this is free.
    char *pages;
    size_t mapped_bytes;
    uint32 code_bytes;
    uint32 shape_bytes;
    uint32 generation;
    int slot;
    // The expressions that may still call it.
    int users;
    uint64 used_at;
} Copy;

// Apart, so that a search reads little.
static uint64 hashes[MOST_COPIES];
static Copy copies[MOST_COPIES];
// Later ones were never used.
static int copy_count;
static size_t mapped_bytes;
static uint64 uses;

static void release(void *copy) { ((Copy *)copy)->users--; }

static Copy *copy_with(uint64 hash) {
    for (int i = 0; i < copy_count; i++) {
        if (hashes[i] == hash && copies[i].pages && copies[i].generation == store_generation())
            return &copies[i];
    }
    return NULL;
}

ExprStateEvalFunc find_copy(const Shape *shape, MemoryContext owner) {
    Copy *copy = copy_with(shape->hash);
    // The hash only finds it. Whole shapes are compared, so no two can ever be confused.
    if (!copy || copy->shape_bytes != size_of_shape(shape) ||
        memcmp(copy->pages + copy->code_bytes, shape->instructions, copy->shape_bytes) != 0)
        return NULL;
    MemoryContextCallback *callback = MemoryContextAlloc(owner, sizeof *callback);
    *callback = (MemoryContextCallback){.func = release, .arg = copy};
    MemoryContextRegisterResetCallback(owner, callback);
    copy->users++;
    copy->used_at = ++uses;
    note_use(copy->slot, shape->hash);
    // Code ends with the offset at which it is entered.
    uint32 entry;
    memcpy(&entry, copy->pages + copy->code_bytes - sizeof entry, sizeof entry);
    return (ExprStateEvalFunc)(copy->pages + entry);
}

static bool drop_oldest(void) {
    Copy *oldest = NULL;
    for (Copy *copy = copies; copy < copies + copy_count; copy++) {
        if (copy->pages && !copy->users && (!oldest || copy->used_at < oldest->used_at))
            oldest = copy;
    }
    if (!oldest) return false;
    munmap(oldest->pages, oldest->mapped_bytes);
    mapped_bytes -= oldest->mapped_bytes;
    oldest->pages = NULL;
    return true;
}

// Gives the index of a free copy, or -1.
static int make_room(size_t bytes) {
    do {
        int index = 0;
        while (index < copy_count && copies[index].pages) index++;
        if (index < MOST_COPIES && mapped_bytes + bytes <= MOST_BYTES) return index;
    } while (drop_oldest());
    return -1;
}

// No page is ever writable and executable at once.
static bool make_executable(char *pages, size_t bytes) {
    __builtin___clear_cache(pages, pages + bytes);
    if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0) return true;
    if ((errno == EACCES || errno == EPERM) && !worker_state->forbids_code) {
        worker_state->forbids_code = true;
        ereport(LOG_SERVER_ONLY, errhidestmt(true),
                errmsg("isojit: queries are interpreted, because the system forbids executable "
                       "memory: %m"));
    }
    return false;
}

bool make_copy(const Found *found) {
    const Record *record = &found->record;
    if (copy_with(record->hash)) return true;
    const size_t bytes = TYPEALIGN(getpagesize(), record->bytes);
    const int index = make_room(bytes);
    if (index < 0) return false;
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (pages == MAP_FAILED) return false;
    const bool is_evicted = !copy_contents(found, pages);
    if (is_evicted || !make_executable(pages, bytes)) {
        munmap(pages, bytes);
        return is_evicted;
    }
    hashes[index] = record->hash;
    copies[index] = (Copy){.pages = pages,
                           .mapped_bytes = bytes,
                           .code_bytes = record->code_bytes,
                           .shape_bytes = record->bytes - record->code_bytes,
                           .generation = store_generation(),
                           .slot = found->slot,
                           .used_at = ++uses};
    copy_count = Max(copy_count, index + 1);
    mapped_bytes += bytes;
    return true;
}
