// The operations and shortcuts of `../steps/`, whose bitcode is a part of this program.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/MemoryBufferRef.h>

namespace isojit::postgres {

class Steps {
   public:
    explicit Steps(llvm::LLVMContext &context);

    // Has the module call a shortcut in place of each built-in function that has one.
    void take_shortcuts(llvm::Module &module, bool knows_sum_state) const;

    // Gives the module the definitions that it calls.
    void link_into(llvm::Module &module) &&;

   private:
    std::unique_ptr<llvm::Module> steps_;
};

// Whether the module calls the function whose shortcut needs the layout of the server's state.
bool needs_sum_state(const llvm::Module &module);

// Whether the server's `numeric.c` lays that state out as `SumState` has it.
bool has_sum_state(llvm::MemoryBufferRef numeric);

} // namespace isojit::postgres
