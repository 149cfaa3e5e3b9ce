// LLVM's IR as graph dumps.
#ifndef DUMP_H
#define DUMP_H

#include <isojit.h>
#include <llvm-c/Core.h>

// Dumps a graph a function if that is wanted, and in a retry attaches the module's text as `file`.
void dump_module(isojit_job job, LLVMModuleRef module, const char *title, const char *file);

#endif
