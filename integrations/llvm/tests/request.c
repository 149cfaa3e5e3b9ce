// A C host gets the object that it would have emitted itself.

#include "../../../tests/c/support.h"

#include <isojit/llvm.h>
#include <llvm-c/Core.h>

int main(int argc, char **argv) {
    CHECK(argc == 2 && !LLVMInitializeNativeTarget() && !LLVMInitializeNativeAsmPrinter());
    char *triple = LLVMGetDefaultTargetTriple(), *message;
    LLVMTargetRef target;
    CHECK(!LLVMGetTargetFromTriple(triple, &target, &message));
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        target, triple, "", "", LLVMCodeGenLevelLess, LLVMRelocStatic, LLVMCodeModelLarge);
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("m", context);
    LLVMTypeRef type = LLVMFunctionType(LLVMInt32TypeInContext(context), NULL, 0, 0);
    LLVMBuilderRef code = LLVMCreateBuilderInContext(context);
    LLVMPositionBuilderAtEnd(
        code, LLVMAppendBasicBlockInContext(context, LLVMAddFunction(module, "f", type), ""));
    LLVMBuildRet(code, LLVMBuildCall2(code, type, LLVMAddFunction(module, "g", type), NULL, 0, ""));

    LLVMMemoryBufferRef request = isojit_llvm_request(module, machine, NULL), own;
    isojit_builder *builder = builder_for(argv[1]);
    OK(isojit_builder_identity(builder, TEXT(isojit_llvm_identity())));
    isojit_client *client = start(builder);
    isojit_task *task;
    OK(isojit_task_new(TEXT("m"), LLVMGetBufferStart(request), LLVMGetBufferSize(request), &task));
    isojit_ticket *ticket = submit(client, task);
    isojit_code object = {.struct_size = sizeof object};
    OK(isojit_ticket_wait(ticket, PATIENCE, &object));
    CHECK(!LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &own));
    CHECK(object.length == LLVMGetBufferSize(own) &&
          !memcmp(object.bytes, LLVMGetBufferStart(own), object.length));
    return 0;
}
