// One module of a query, from its IR to its code. A query has more than one if it makes
// expressions after it has evaluated some.
#pragma once

#include <postgres.h>
// The others need that one first.
#include <jit/llvmjit.h>

typedef struct Compilation Compilation;

// The one for the module to which the query is adding.
Compilation *open_compilation(LLVMJitContext *query);

// Takes the module from its query and sends it to the pool, unless that is done.
void compilation_submit(Compilation *compilation);

// Returns when it has resolved, or after `isojit.timeout`. A cancel raises its error here.
void compilation_wait(Compilation *compilation);

// Links the code, if that has arrived.
bool compilation_is_pending(Compilation *compilation);

// Null if the compilation has failed.
void *compilation_function(const Compilation *compilation, const char *name);

bool has_failed_before(const JitContext *query);

// Cancels what is unfinished, and frees the code. It raises no error.
void release_compilations(const JitContext *query);
