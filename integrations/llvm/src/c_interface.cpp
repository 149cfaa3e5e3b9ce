#include <isojit/llvm.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SmallVectorMemoryBuffer.h>

#include "request.hpp"

namespace request = isojit::llvm_request;

LLVMMemoryBufferRef isojit_llvm_request(LLVMModuleRef module, LLVMTargetMachineRef machine,
                                        const char *pipeline) {
    // LLVM keeps this conversion to itself.
    const auto &target = *reinterpret_cast<const llvm::TargetMachine *>(machine);
    auto bytes =
        request::encode(request::header(target, pipeline ? pipeline : ""), *llvm::unwrap(module));
    return llvm::wrap(new llvm::SmallVectorMemoryBuffer(std::move(bytes), false));
}

const char *isojit_llvm_identity(void) { return request::IDENTITY; }
