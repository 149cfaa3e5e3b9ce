// `isojit-llvm`. Its arguments are LLVM's own options, such as -inline-threshold=500.

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>

#include "compiler.hpp"

int main(int argc, char **argv) try {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
    llvm::cl::ParseCommandLineOptions(argc, argv, "LLVM as an isolate of isojit\n");
    isojit::serve_if_isolate([](std::string_view) { return isojit::llvm_isolate::Compiler(); },
                             isojit::llvm_request::IDENTITY);
    std::fputs("isojit-llvm is an isolate: a client or a pool starts it\n", stderr);
    return 2;
} catch (const std::exception &error) {
    std::fprintf(stderr, "isojit-llvm: %s\n", error.what());
    return 1;
}
