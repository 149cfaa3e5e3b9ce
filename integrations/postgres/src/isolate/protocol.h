// What the worker and the isolate agree on.
#pragma once

#include <llvm/Config/llvm-config.h>

// The Makefile sets the fingerprint, from the sources that the two sides share. After an upgrade, a
// server that still has the old library then refuses the new isolate.
#define ISOLATE_IDENTITY "isojit-postgres " FINGERPRINT ", LLVM " LLVM_VERSION_STRING

// A request's function. Its code needs no relocation at any page, and ends with the function's
// offset in 32 bits.
#define ENTRY "evaluate"

// The operations come first, so that the rest sees their calls and the locals that they use.
#define PIPELINE "always-inline,function(sroa,early-cse,simplifycfg),globaldce,default<O2>"

// A task's tier says whether the server's bitcode may be inlined.
enum { TIER_PLAIN = 1, TIER_INLINED = 2 };

// The question is a symbol, and the answer its address in the server's processes, or 0.
enum { QUERY_ADDRESS = 1 };
