#pragma once

#include <llvm/Support/MemoryBufferRef.h>

#include <string>

#include "symbols.hpp"

namespace isojit::postgres {

// Turns an object into the code that `protocol.h` describes, so that a backend only has to copy it.
std::string link(llvm::MemoryBufferRef object, Symbols &symbols);

} // namespace isojit::postgres
