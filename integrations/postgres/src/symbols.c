#include "symbols.h"

#include <postgres.h>
// The others need that one first.
#include <dlfcn.h>
#include <fmgr.h>
#include <miscadmin.h>

#include "protocol.h"

// The query has loaded the library already, so an error is rare and leaves nothing to undo.
static void *find_in_extension(const char *library_and_name) {
    const char *dot = strrchr(library_and_name, '.');
    if (!dot) return NULL;
    void *volatile address = NULL;
    MemoryContext memory = CurrentMemoryContext;
    const uint32 held = InterruptHoldoffCount, cancels_held = QueryCancelHoldoffCount;
    HOLD_INTERRUPTS();
    PG_TRY();
    {
        char *library = pnstrdup(library_and_name, dot - library_and_name);
        address = load_external_function(library, dot + 1, false, NULL);
        pfree(library);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        FlushErrorState();
    }
    PG_END_TRY();
    // An error zeroes both.
    InterruptHoldoffCount = held;
    QueryCancelHoldoffCount = cancels_held;
    return address;
}

void *find_symbol(const char *name) {
    const size_t prefix = strlen(EXTENSION_PREFIX);
    if (strncmp(name, EXTENSION_PREFIX, prefix) == 0) return find_in_extension(name + prefix);
    return dlsym(RTLD_DEFAULT, name);
}
