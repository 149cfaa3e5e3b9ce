// A request: one line of JSON that names the target and the pipeline, and then the module.
// Bundles keep requests, so later versions must go on reading these.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/JSON.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <string>

namespace isojit::llvm_request {

// Bitcode is not read by an older LLVM, and another version gives other objects.
inline constexpr char IDENTITY[] = "isojit-llvm, LLVM " LLVM_VERSION_STRING;

// Its first line. The same machine and pipeline always give the same bytes.
std::string header(const llvm::TargetMachine &machine, llvm::StringRef pipeline,
                   bool library_calls = true);

// `exact` keeps the order of each value's uses, on which the object can depend.
llvm::SmallVector<char, 0> encode(llvm::StringRef header, const llvm::Module &module,
                                  bool exact = true);

struct Parts {
    // It is empty if the request is only a module.
    llvm::StringRef header;
    llvm::StringRef module;
};

Parts split(llvm::StringRef request);

struct Target {
    std::unique_ptr<llvm::TargetMachine> machine;
    std::string pipeline;
    // Whether passes may add calls of the C library, and assume what its functions do.
    bool library_calls;
};

// What a header leaves out is as for this machine, with "default<O2>". It throws if the header is
// wrong.
Target decode(llvm::StringRef header);

} // namespace isojit::llvm_request
