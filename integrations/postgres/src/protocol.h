// What backends, the worker and the isolate agree on.
#pragma once

#include <llvm/Config/llvm-config.h>

#define ISOLATE_IDENTITY "isojit-postgres, LLVM " LLVM_VERSION_STRING

// Every process of a cluster works in its data directory, whose own path may be too long for a
// socket's address. Base backups leave that folder out.
#define POOL_SOCKET "/proc/self/cwd/pg_stat_tmp/isojit.sock"

// A task's tier.
enum { TIER_PLAIN = 1, TIER_INLINED = 2 };

// The phases that EXPLAIN calls inlining and emission. The passes are its optimisation.
#define PHASE_IMPORT "import"
#define PHASE_CODEGEN "codegen"

// The stock provider calls an extension's function by this, its library, a dot and its name.
#define EXTENSION_PREFIX "pgextern."
