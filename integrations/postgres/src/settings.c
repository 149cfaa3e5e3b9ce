#include "settings.h"

#include <postgres.h>
// The others need that one first.
#include <limits.h>
#include <utils/guc.h>

Settings isojit_settings = {.timeout_ms = 60000, .memory_limit_kb = 2 << 20, .sandbox = 1};

static const struct config_enum_entry SANDBOXES[] = {
    {"off", 0, false}, {"best-effort", 1, false}, {"required", 2, false}, {NULL, 0, false}};

const char *sandbox_name(void) { return SANDBOXES[isojit_settings.sandbox].name; }

void define_settings(void) {
    Settings *own = &isojit_settings;
    DefineCustomBoolVariable("isojit.wait",
                             "Waits for compiled code instead of interpreting meanwhile.", NULL,
                             &own->wait, own->wait, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
    DefineCustomIntVariable("isojit.timeout", "Sets how long a compilation may take.",
                            "0 is no limit.", &own->timeout_ms, own->timeout_ms, 0, INT_MAX,
                            PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
    DefineCustomIntVariable("isojit.memory_limit", "Sets how much memory a compiler may use.",
                            "0 is no limit.", &own->memory_limit_kb, own->memory_limit_kb, 0,
                            MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
    DefineCustomIntVariable("isojit.isolates", "Sets how many compilers can run at once.",
                            "0 is one for each core.", &own->isolates, 0, 0, 256, PGC_SIGHUP, 0,
                            NULL, NULL, NULL);
    DefineCustomEnumVariable(
        "isojit.sandbox", "Keeps compilers from files, sockets and other processes.", NULL,
        &own->sandbox, own->sandbox, SANDBOXES, PGC_SIGHUP, 0, NULL, NULL, NULL);
    DefineCustomStringVariable("isojit.bundle_directory",
                               "Sets where a failed compilation leaves what it takes to replay it.",
                               "If it is empty, nothing is left.", &own->bundle_directory, "",
                               PGC_SU_BACKEND, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
    DefineCustomStringVariable(
        "isojit.event_log_directory", "Sets where each process writes the events of its compilations.",
        "If it is empty, nothing is written.", &own->event_log_directory, "", PGC_SU_BACKEND,
        GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
    MarkGUCPrefixReserved("isojit");
}
