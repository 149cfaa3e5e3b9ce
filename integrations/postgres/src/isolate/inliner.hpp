// Copies small functions of the server and its extensions into a query's module. LLVM's passes
// then inline them or drop them.
#pragma once

#include <llvm/IR/Module.h>

#include <isojit.hpp>

#include "bitcode.hpp"

namespace isojit::postgres {

void import_callees(llvm::Module &module, Bitcode &bitcode, const Job &job);

} // namespace isojit::postgres
