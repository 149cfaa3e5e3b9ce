// `isojit-postgres`: LLVM as an isolate, with an inliner for the server's bitcode. It is installed
// in the server's library folder, beside that bitcode.

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/TargetSelect.h>

#include "../protocol.h"
#include "inliner.hpp"
#include "isolate/compiler.hpp"

using namespace isojit;

int main(int, char **argv) try {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    llvm::InitializeNativeTargetAsmParser();
    // As the stock provider has it.
    const char *options[] = {argv[0], "-inline-threshold=512"};
    llvm::cl::ParseCommandLineOptions(2, options);
    const std::string program = llvm::sys::fs::getMainExecutable(argv[0], nullptr);
    auto make_compiler = [&](std::string_view) {
        auto bitcode = std::make_shared<postgres::Bitcode>(
            llvm::sys::path::parent_path(program).str() + "/bitcode");
        return llvm_isolate::Compiler([bitcode](llvm::Module &module, Job &job) {
            if (job.info().tier != TIER_INLINED) return;
            job.phase(PHASE_IMPORT);
            postgres::import_callees(module, *bitcode, job);
        });
    };
    serve_if_isolate(make_compiler, ISOLATE_IDENTITY);
    std::fputs("isojit-postgres is an isolate: a pool or `isojit replay` starts it\n", stderr);
    return 2;
} catch (const std::exception &error) {
    std::fprintf(stderr, "isojit-postgres: %s\n", error.what());
    return 1;
}
