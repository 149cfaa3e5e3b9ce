// The settings `isojit.*`.
#pragma once

#include <stdbool.h>

typedef struct Settings {
    bool wait;
    int timeout_ms;
    int memory_limit_kb;
    int isolates;
    int sandbox;
    char *bundle_directory;
    char *event_log_directory;
} Settings;

extern Settings isojit_settings;

void define_settings(void);

// As `isojitd --sandbox` takes it.
const char *sandbox_name(void);
