// Lets modules of one context compile at once, without being copied in the host.
//
// ORC holds the lock of a module's context while it is compiled. So a concurrent LLJIT first copies
// each module to a new context, through bitcode. That assembles the module's assembly in the host,
// which an error in it ends, and drops debug information that does not state its version. Here the
// lock is held only to submit the module, and ORC's compile layer gets it once it is compiled.
#pragma once

#include <isojit.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include <functional>

namespace isojit::orc {

// Starts to compile a module. It gives null if it cannot, or a ticket that lasts until the compile
// layer gets the module.
using SubmitEarly = std::function<const isojit_ticket *(llvm::Module &)>;

// Has the builder's JIT call `prepare` when it has its layers, and nothing has used them.
void before_first_use(llvm::orc::LLJITBuilderState &builder,
                      std::function<void(llvm::orc::LLJIT &)> prepare);

// If `jit` would copy modules, this puts a layer before its compile layer instead. Call it before
// the first use, and keep the layer as long as the compile layer.
std::unique_ptr<llvm::orc::IRLayer> wait_instead_of_copying(llvm::orc::LLJIT &jit,
                                                            SubmitEarly submit);

} // namespace isojit::orc
