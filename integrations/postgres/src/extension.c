// What PostgreSQL calls when it loads the library.

#include <postgres.h>
// The others need that one first.
#include <fmgr.h>
#include <miscadmin.h>

#include "provider.h"
#include "settings.h"
#include "statistics.h"
#include "worker.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void _PG_init(void) {
    if (!process_shared_preload_libraries_in_progress) return;
    define_settings();
    // In the postmaster, so that all backends share LLVM's pages.
    load_stock_provider();
    request_statistics();
    register_worker();
}
