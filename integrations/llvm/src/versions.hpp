// What differs between the versions of LLVM.
#pragma once

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#if LLVM_VERSION_MAJOR >= 17
#include <llvm/TargetParser/Host.h>
#else
#include <llvm/Support/Host.h>
#endif

namespace isojit::versions {

// A triple as modules and targets take it.
inline auto triple(const std::string &text) {
#if LLVM_VERSION_MAJOR >= 21
    return llvm::Triple(text);
#else
    return text;
#endif
}

inline llvm::StringMap<bool> host_features() {
#if LLVM_VERSION_MAJOR >= 19
    return llvm::sys::getHostCPUFeatures();
#else
    llvm::StringMap<bool> features;
    llvm::sys::getHostCPUFeatures(features);
    return features;
#endif
}

using CodeGenLevel = decltype(std::declval<llvm::TargetMachine>().getOptLevel());

} // namespace isojit::versions
