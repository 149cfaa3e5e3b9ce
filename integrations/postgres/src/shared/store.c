#include "store.h"
// The others need that one first.
#include <port/atomics.h>

#include "../settings.h"
#include "../statistics.h"

// Contents are chains of blocks, so the store never fragments. A shape has one of `WAYS` slots.
enum { BLOCK_BYTES = 508, WAYS = 8, BYTES_A_SLOT = 2048 };

typedef struct Block {
    // Blocks are numbered from 1.
    uint32 next;
    char bytes[BLOCK_BYTES];
} Block;

typedef struct Slot {
    // It is odd while the worker changes the slot.
    pg_atomic_uint32 version;
    uint32 generation;
    uint32 first_block;
    Record record;
    // Backends write these two. They are only figures, and order nothing.
    pg_atomic_uint64 uses;
    pg_atomic_uint64 used_at;
} Slot;

typedef struct Store {
    pg_atomic_uint32 generation;
    // It counts the records that were put, and so dates the slots' uses.
    pg_atomic_uint64 clock;
    // The worker's, and here so that they outlast it. Later blocks were never touched.
    uint32 first_free;
    uint32 touched_blocks;
    uint32 used_blocks;
    Slot slots[];
} Store;

static Store *store;
static Block *blocks;

static size_t configured_bytes(void) { return (size_t)isojit_settings.store_kb * 1024; }

static uint32 block_count(void) { return configured_bytes() / sizeof(Block); }

static uint32 blocks_for(uint32 bytes) { return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES; }

int slot_count(void) { return (int)(configured_bytes() / BYTES_A_SLOT / WAYS * WAYS); }

size_t store_size(void) {
    return sizeof(Store) + slot_count() * sizeof(Slot) + (block_count() + 1) * sizeof(Block);
}

void attach_store(void *memory) {
    store = memory;
    blocks = (Block *)&store->slots[slot_count()];
}

uint32 store_generation(void) { return pg_atomic_read_u32(&store->generation); }

void empty_store(void) { pg_atomic_fetch_add_u32(&store->generation, 1); }

static int first_slot_for(uint64 hash) { return (int)(hash % (slot_count() / WAYS)) * WAYS; }

static bool is_unchanged(const Found *found) {
    // What was copied must be read before the version is, again.
    pg_read_barrier();
    return pg_atomic_read_u32(&store->slots[found->slot].version) == found->version;
}

Found read_slot(int index) {
    Slot *slot = &store->slots[index];
    Found found = {.slot = index, .version = pg_atomic_read_u32(&slot->version)};
    // It pairs with the second barrier in `write_slot`.
    pg_read_barrier();
    found.record = slot->record;
    found.first_block = slot->first_block;
    found.uses = pg_atomic_read_u64(&slot->uses);
    const bool is_current = slot->generation == store_generation();
    return is_current && found.version % 2 == 0 && is_unchanged(&found) ? found : (Found){0};
}

Found find_shape(uint64 hash) {
    const int first = first_slot_for(hash);
    for (int index = first; index < first + WAYS; index++) {
        if (store->slots[index].record.hash != hash) continue;
        const Found found = read_slot(index);
        if (found.record.hash == hash && found.record.state != SHAPE_ABSENT) return found;
    }
    return (Found){0};
}

bool copy_contents(const Found *found, char *out) {
    // Whatever the worker does meanwhile, a block's number is always that of some block.
    uint32 number = found->first_block;
    for (uint32 done = 0; done < found->record.bytes; done += BLOCK_BYTES) {
        memcpy(out + done, blocks[number].bytes, Min(found->record.bytes - done, BLOCK_BYTES));
        number = *(volatile uint32 *)&blocks[number].next;
    }
    return is_unchanged(found);
}

void note_use(int index, uint64 hash) {
    Slot *slot = &store->slots[index];
    if (slot->record.hash != hash) return;
    pg_atomic_fetch_add_u64(&slot->uses, 1);
    pg_atomic_write_u64(&slot->used_at, pg_atomic_read_u64(&store->clock));
}

StoreUsage store_usage(void) {
    StoreUsage usage = {.size = (int64)(block_count() * sizeof(Block))};
    for (int index = 0; index < slot_count(); index++) {
        const Record record = read_slot(index).record;
        usage.shapes += record.state != SHAPE_ABSENT;
        usage.code_bytes += record.code_bytes;
        usage.used_bytes += (int64)(blocks_for(record.bytes) * sizeof(Block));
    }
    return usage;
}

static void write_slot(Slot *slot, const Record *record, uint32 first_block) {
    const uint32 version = pg_atomic_read_u32(&slot->version);
    pg_atomic_write_u32(&slot->version, version + 1);
    // A reader that sees any of the following, or a later use of the old blocks, sees that too.
    pg_write_barrier();
    slot->record = *record;
    slot->first_block = first_block;
    slot->generation = store_generation();
    pg_atomic_write_u64(&slot->uses, 0);
    pg_atomic_write_u64(&slot->used_at, pg_atomic_add_fetch_u64(&store->clock, 1));
    // A reader that sees the new version sees the record and its blocks.
    pg_write_barrier();
    pg_atomic_write_u32(&slot->version, version + 2);
}

static void free_slot(Slot *slot) {
    uint32 number = slot->first_block;
    const uint32 count = blocks_for(slot->record.bytes);
    write_slot(slot, &(Record){0}, 0);
    for (uint32 i = 0; i < count; i++) {
        const uint32 next = blocks[number].next;
        blocks[number].next = store->first_free;
        store->first_free = number;
        number = next;
    }
    store->used_blocks -= count;
}

// Frees the least recently used of these slots. A shape that is being compiled keeps its slot.
static Slot *evict_among(int first, int end) {
    Slot *oldest = NULL;
    for (Slot *slot = &store->slots[first]; slot < &store->slots[end]; slot++) {
        if (slot->record.state != SHAPE_COMPILED && slot->record.state != SHAPE_FAILED) continue;
        if (!oldest || pg_atomic_read_u64(&slot->used_at) < pg_atomic_read_u64(&oldest->used_at))
            oldest = slot;
    }
    if (oldest) {
        free_slot(oldest);
        count(COUNT_EVICTIONS, 1);
    }
    return oldest;
}

static uint32 write_blocks(const char *contents, uint32 bytes) {
    uint32 first = 0;
    // From the last to the first, so that each knows the next.
    for (uint32 left = blocks_for(bytes); left > 0; left--) {
        const uint32 number = store->first_free ? store->first_free : ++store->touched_blocks;
        if (store->first_free) store->first_free = blocks[number].next;
        const uint32 start = (left - 1) * BLOCK_BYTES;
        memcpy(blocks[number].bytes, contents + start, Min(bytes - start, BLOCK_BYTES));
        blocks[number].next = first;
        first = number;
        store->used_blocks++;
    }
    return first;
}

void remove_shape(uint64 hash) {
    Slot *ways = &store->slots[first_slot_for(hash)];
    for (Slot *slot = ways; slot < ways + WAYS; slot++) {
        if (slot->record.state != SHAPE_ABSENT && slot->record.hash == hash) free_slot(slot);
    }
}

bool put_shape(const Record *record, const char *contents) {
    const uint32 needed = blocks_for(record->bytes);
    if (needed > block_count() / 2) return false;
    remove_shape(record->hash);
    const int first = first_slot_for(record->hash);
    Slot *slot = &store->slots[first];
    while (slot < &store->slots[first + WAYS] && slot->record.state != SHAPE_ABSENT) slot++;
    if (slot == &store->slots[first + WAYS]) slot = evict_among(first, first + WAYS);
    if (!slot) return false;
    while (store->used_blocks + needed > block_count()) evict_among(0, slot_count());
    write_slot(slot, record, write_blocks(contents, record->bytes));
    return true;
}

int sweep_store(bool unfinished) {
    int removed = 0;
    for (Slot *slot = store->slots; slot < &store->slots[slot_count()]; slot++) {
        const bool is_given_up = unfinished && slot->record.state == SHAPE_COMPILING;
        const bool is_old =
            slot->record.state != SHAPE_ABSENT && slot->generation != store_generation();
        if (is_given_up || is_old) free_slot(slot);
        removed += is_given_up;
    }
    return removed;
}
