#pragma once

#include <llvm/IR/Module.h>

#include "bitcode.hpp"
#include "symbols.hpp"

namespace isojit::postgres {

// Gives the module copies of the small functions of the server's that it calls, to be inlined.
void import_callees(llvm::Module &module, const Bitcode &bitcode, Symbols &symbols);

} // namespace isojit::postgres
