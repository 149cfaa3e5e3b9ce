// What listeners and viewers get to see of a module. A node is an instruction.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/MemoryBuffer.h>

#include <isojit.hpp>

namespace isojit::llvm_isolate {

// These two refer to the module.
Graph graph_of(const llvm::Module &module);
CodeInfo info_of(const llvm::Module &module, const llvm::MemoryBuffer &object);

// These two do nothing unless graphs are being dumped.
void dump_function(const Job &job, const llvm::Function &function, std::string_view title);
void dump_module(const Job &job, const llvm::Module &module, std::string_view title);

} // namespace isojit::llvm_isolate
