// The code generator turns `llvm.memset`, `llvm.memcpy` and `llvm.memmove` into calls of the C
// library. Passes make one of these from another even when they are told that there is no library.
#pragma once

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/LowerMemIntrinsics.h>

#include <set>

namespace isojit::llvm_isolate {

using Intrinsics = std::set<llvm::Intrinsic::ID>;

inline Intrinsics intrinsics_used_by(const llvm::Module &module) {
    Intrinsics used;
    for (const llvm::Function &function : module) {
        if (function.isIntrinsic() && !function.use_empty()) used.insert(function.getIntrinsicID());
    }
    return used;
}

// False if it is none of the three, or cannot be expanded.
inline bool expand_as_loop(llvm::IntrinsicInst &call, llvm::TargetMachine &machine) {
    const auto target = machine.getTargetTransformInfo(*call.getFunction());
    switch (call.getIntrinsicID()) {
        case llvm::Intrinsic::memset:
            llvm::expandMemSetAsLoop(llvm::cast<llvm::MemSetInst>(&call));
            return true;
        case llvm::Intrinsic::memcpy:
            llvm::expandMemCpyAsLoop(llvm::cast<llvm::MemCpyInst>(&call), target);
            return true;
        case llvm::Intrinsic::memmove:
#if LLVM_VERSION_MAJOR >= 17
            return llvm::expandMemMoveAsLoop(llvm::cast<llvm::MemMoveInst>(&call), target);
#else
            llvm::expandMemMoveAsLoop(llvm::cast<llvm::MemMoveInst>(&call));
            return true;
#endif
        default:
            return false;
    }
}

// Replaces with loops those of the three that are not among `original`.
inline void expand_new_memory_calls(llvm::Module &module, llvm::TargetMachine &machine,
                                    const Intrinsics &original) {
    std::vector<llvm::IntrinsicInst *> calls;
    for (llvm::Function &function : module) {
        for (llvm::Instruction &instruction : llvm::instructions(function)) {
            auto *call = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction);
            if (call && !original.count(call->getIntrinsicID())) calls.push_back(call);
        }
    }
    for (llvm::IntrinsicInst *call : calls) {
        if (expand_as_loop(*call, machine)) call->eraseFromParent();
    }
}

} // namespace isojit::llvm_isolate
