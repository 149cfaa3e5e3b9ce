// Event logs and bundles, of which only the newest are kept.
#pragma once

#include <isojit.h>

// A task's name begins with this, and so its bundle's has it too.
#define TASK_PREFIX "shape-"

enum { BUNDLE_BYTES = 16 << 20 };

// The log to give a task, or null if `directory` is empty or cannot be written.
const isojit_event_log *event_log_in(const char *directory);

void remove_old_bundles(const char *directory);
