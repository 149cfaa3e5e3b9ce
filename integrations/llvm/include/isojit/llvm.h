// Requests for the isolate `isojit-llvm`, from C or C++. The code that comes back is an object
// file.
#ifndef ISOJIT_LLVM_H
#define ISOJIT_LLVM_H

#include <isojit.h>
#include <llvm-c/TargetMachine.h>

#ifdef __cplusplus
extern "C" {
#endif

// Makes the request to run `pipeline` on `module`, and then to emit it as `machine` would. The
// pipeline is written as for `opt -passes`, such as "default<O2>". Null or "" runs no pass. It
// changes neither the module nor the machine. Free the result with `LLVMDisposeMemoryBuffer`.
LLVMMemoryBufferRef isojit_llvm_request(LLVMModuleRef module, LLVMTargetMachineRef machine,
                                        const char *pipeline);

// The identity of an `isojit-llvm` that has this library's LLVM, for `isojit_builder_identity`.
const char *isojit_llvm_identity(void);

#ifdef __cplusplus
}
#endif

#endif
