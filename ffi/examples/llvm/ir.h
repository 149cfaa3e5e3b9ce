// Reading LLVM's IR and objects through its C API.
#ifndef IR_H
#define IR_H

#include <llvm-c/Core.h>
#include <stdint.h>

// A module's instructions in order. Both give null at the end.
LLVMValueRef first_instruction(LLVMModuleRef module);
LLVMValueRef next_instruction(LLVMValueRef instruction);

const char *opcode_name(LLVMValueRef instruction);

// The bytes of machine code in an object file.
uint64_t text_size(LLVMMemoryBufferRef object);

#endif
