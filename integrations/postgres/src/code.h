// What a backend needs of LLVM's C++ side: writing a module, and linking the object that comes
// back. No exception leaves these, and no error of PostgreSQL's may be raised under them. A call
// that fails returns the reason, which lasts until the next call.
#pragma once

#include <isojit.h>
#include <llvm-c/Types.h>

#ifdef __cplusplus
extern "C" {
#endif

// An object file that is ready to run.
typedef struct Code Code;

const char *make_task(const char *name, const char *header, LLVMModuleRef module,
                      isojit_task **task);

const char *link_code(const void *object, size_t length, void *(*find)(const char *name),
                      Code **code);

void *code_function(const Code *code, const char *name);
size_t code_size(const Code *code);
void free_code(Code *code);

#ifdef __cplusplus
}
#endif
