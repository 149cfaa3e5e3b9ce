#include "settings.h"

#include <postgres.h>
// The others need that one first.
#include <isojit.h>
#include <limits.h>
#include <utils/guc.h>

Settings isojit_settings = {.timeout_ms = 60000,
                            .memory_limit_kb = 512 << 10,
                            .store_kb = 16 << 10,
                            .sandbox = ISOJIT_SANDBOX_BEST_EFFORT};

static const struct config_enum_entry SANDBOXES[] = {
    {"off", ISOJIT_SANDBOX_OFF, false},
    {"best-effort", ISOJIT_SANDBOX_BEST_EFFORT, false},
    {"required", ISOJIT_SANDBOX_REQUIRED, false},
    {NULL, 0, false}};

void define_settings(void) {
    Settings *own = &isojit_settings;
    DefineCustomBoolVariable("isojit.wait",
                             "Waits for compiled code instead of interpreting meanwhile.", NULL,
                             &own->wait, own->wait, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
    DefineCustomIntVariable(
        "isojit.timeout",
        "Sets how much CPU time a compilation may take, and how long a query waits for it.",
        "0 is no limit.", &own->timeout_ms, own->timeout_ms, 0, INT_MAX, PGC_SUSET, GUC_UNIT_MS,
        NULL, NULL, NULL);
    DefineCustomIntVariable("isojit.memory_limit", "Sets how much memory a compiler may use.",
                            "0 is no limit.", &own->memory_limit_kb, own->memory_limit_kb, 0,
                            MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
    DefineCustomIntVariable("isojit.isolates", "Sets how many compilers can run at once.",
                            "0 is one, and one more for each eight cores, up to four.",
                            &own->isolates, 0, 0, 256, PGC_SIGHUP, 0, NULL, NULL, NULL);
    DefineCustomIntVariable("isojit.store_size", "Sets how much shared memory holds compiled code.",
                            NULL, &own->store_kb, own->store_kb, 64, 1 << 20, PGC_POSTMASTER,
                            GUC_UNIT_KB, NULL, NULL, NULL);
    DefineCustomEnumVariable(
        "isojit.sandbox", "Keeps compilers from files, sockets and other processes.", NULL,
        &own->sandbox, own->sandbox, SANDBOXES, PGC_SIGHUP, 0, NULL, NULL, NULL);
    DefineCustomStringVariable("isojit.bundle_directory",
                               "Sets where a failed compilation leaves what it takes to replay it.",
                               "If it is empty, nothing is left.", &own->bundle_directory, "",
                               PGC_SU_BACKEND, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
    DefineCustomStringVariable("isojit.event_log_directory",
                               "Sets where the events of compilations are written.",
                               "If it is empty, nothing is written.", &own->event_log_directory, "",
                               PGC_SU_BACKEND, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
    MarkGUCPrefixReserved("isojit");
}
