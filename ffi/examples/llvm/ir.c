#include "ir.h"

#include <llvm-c/Object.h>
#include <string.h>

// Declarations have no blocks, and a valid block is never empty.
static LLVMValueRef first_from(LLVMValueRef function) {
    while (function && !LLVMGetFirstBasicBlock(function)) function = LLVMGetNextFunction(function);
    return function ? LLVMGetFirstInstruction(LLVMGetFirstBasicBlock(function)) : NULL;
}

LLVMValueRef first_instruction(LLVMModuleRef module) {
    return first_from(LLVMGetFirstFunction(module));
}

LLVMValueRef next_instruction(LLVMValueRef instruction) {
    if (LLVMGetNextInstruction(instruction)) return LLVMGetNextInstruction(instruction);
    LLVMBasicBlockRef block = LLVMGetInstructionParent(instruction);
    if (LLVMGetNextBasicBlock(block)) return LLVMGetFirstInstruction(LLVMGetNextBasicBlock(block));
    return first_from(LLVMGetNextFunction(LLVMGetBasicBlockParent(block)));
}

// The C API has the opcodes, but not their names.
#define NAME(opcode) [LLVM##opcode] = #opcode
static const char *const OPCODES[] = {NAME(Ret),
                                      NAME(Br),
                                      NAME(Switch),
                                      NAME(IndirectBr),
                                      NAME(Invoke),
                                      NAME(Unreachable),
                                      NAME(CallBr),
                                      NAME(FNeg),
                                      NAME(Add),
                                      NAME(FAdd),
                                      NAME(Sub),
                                      NAME(FSub),
                                      NAME(Mul),
                                      NAME(FMul),
                                      NAME(UDiv),
                                      NAME(SDiv),
                                      NAME(FDiv),
                                      NAME(URem),
                                      NAME(SRem),
                                      NAME(FRem),
                                      NAME(Shl),
                                      NAME(LShr),
                                      NAME(AShr),
                                      NAME(And),
                                      NAME(Or),
                                      NAME(Xor),
                                      NAME(Alloca),
                                      NAME(Load),
                                      NAME(Store),
                                      NAME(GetElementPtr),
                                      NAME(Trunc),
                                      NAME(ZExt),
                                      NAME(SExt),
                                      NAME(FPToUI),
                                      NAME(FPToSI),
                                      NAME(UIToFP),
                                      NAME(SIToFP),
                                      NAME(FPTrunc),
                                      NAME(FPExt),
                                      NAME(PtrToInt),
                                      NAME(IntToPtr),
                                      NAME(BitCast),
                                      NAME(AddrSpaceCast),
                                      NAME(ICmp),
                                      NAME(FCmp),
                                      NAME(PHI),
                                      NAME(Call),
                                      NAME(Select),
                                      NAME(VAArg),
                                      NAME(ExtractElement),
                                      NAME(InsertElement),
                                      NAME(ShuffleVector),
                                      NAME(ExtractValue),
                                      NAME(InsertValue),
                                      NAME(Freeze),
                                      NAME(Fence),
                                      NAME(AtomicCmpXchg),
                                      NAME(AtomicRMW),
                                      NAME(Resume),
                                      NAME(LandingPad),
                                      NAME(CleanupRet),
                                      NAME(CatchRet),
                                      NAME(CatchPad),
                                      NAME(CleanupPad),
                                      NAME(CatchSwitch)};

const char *opcode_name(LLVMValueRef instruction) {
    size_t opcode = LLVMGetInstructionOpcode(instruction);
    return opcode < sizeof OPCODES / sizeof *OPCODES && OPCODES[opcode] ? OPCODES[opcode] : "Other";
}

uint64_t text_size(LLVMMemoryBufferRef object) {
    uint64_t size = 0;
    char *message = NULL;
    LLVMBinaryRef binary = LLVMCreateBinary(object, NULL, &message);
    LLVMDisposeMessage(message);
    if (!binary) return 0;
    LLVMSectionIteratorRef section = LLVMObjectFileCopySectionIterator(binary);
    for (; !LLVMObjectFileIsSectionIteratorAtEnd(binary, section); LLVMMoveToNextSection(section)) {
        const char *name = LLVMGetSectionName(section);
        if (name && strncmp(name, ".text", 5) == 0) size += LLVMGetSectionSize(section);
    }
    LLVMDisposeSectionIterator(section);
    LLVMDisposeBinary(binary);
    return size;
}
