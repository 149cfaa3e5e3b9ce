// The cluster's shapes and their code, in shared memory.
//
// Only the worker writes it. A backend takes no lock: it copies what it wants, and then checks that
// the slot's version has not moved. So a backend that is stopped or killed holds nobody up.
#pragma once

#include "shape.h"
// The others need that one first.
#include <datatype/timestamp.h>

typedef enum ShapeState { SHAPE_ABSENT, SHAPE_COMPILING, SHAPE_COMPILED, SHAPE_FAILED } ShapeState;

// A compiled shape's contents are its code and then its instructions. A failed one's are the reason
// and the bundle's path, each with a zero at its end.
typedef struct Record {
    uint64 hash;
    ShapeState state;
    uint32 bytes;
    uint32 code_bytes;
    uint32 failures;
    // A failed shape is not asked for again before this.
    TimestampTz retry_at;
    uint64 compile_ns;
} Record;

// A slot as a backend has seen it.
typedef struct Found {
    Record record;
    int slot;
    uint32 version;
    uint32 first_block;
    uint64 uses;
} Found;

typedef struct StoreUsage {
    int64 shapes;
    int64 code_bytes;
    int64 used_bytes;
    int64 size;
} StoreUsage;

size_t store_size(void);
// `memory` is all zeros at first.
void attach_store(void *memory);

Found find_shape(uint64 hash);
// It gives false if the slot has changed meanwhile, and `out` then has nonsense.
bool copy_contents(const Found *found, char *out);
// Counts an expression that runs the slot's code, and puts off its eviction.
void note_use(int slot, uint64 hash);
int slot_count(void);
Found read_slot(int slot);
StoreUsage store_usage(void);

// Anyone may empty the store. That begins a new generation, and earlier ones count as absent.
void empty_store(void);
uint32 store_generation(void);

// The rest is for the worker. This replaces the shape's record, and evicts others to make room.
bool put_shape(const Record *record, const char *contents);
void remove_shape(uint64 hash);
// Removes earlier generations, and with `unfinished` also the shapes that are being compiled.
// It gives the number of those.
int sweep_store(bool unfinished);
