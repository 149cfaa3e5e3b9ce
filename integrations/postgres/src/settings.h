// The settings `isojit.*`.
#pragma once

#include <stdbool.h>

typedef struct Settings {
    bool wait;
    int timeout_ms;
    int memory_limit_kb;
    int isolates;
    int store_kb;
    int sandbox;
    char *bundle_directory;
    char *event_log_directory;
} Settings;

extern Settings isojit_settings;

void define_settings(void);
