// `isojit-postgres`: the isolate that compiles shapes. It is installed in the server's library
// folder, beside the server's bitcode.

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/TargetSelect.h>
#include <sched.h>

#include "inliner.hpp"
#include "isolate/compiler.hpp"
#include "linker.hpp"
#include "steps.hpp"

namespace isojit::postgres {
namespace {

// What this isolate adds to the usual compilation of a module.
class Shapes : public llvm_isolate::Additions {
   public:
    explicit Shapes(std::string folder) : bitcode_(std::move(folder)) {}

    void prepare(llvm::Module &module, Job &job) override {
        job.phase("import");
        symbols_ = std::make_unique<Symbols>(job);
        const bool inlines = job.info().tier == TIER_INLINED;
        if (!bitcode_.trouble().empty())
            job.warn("the server's functions are not inlined, because " + bitcode_.trouble());
        Steps steps(module.getContext());
        steps.take_shortcuts(module, inlines && needs_sum_state(module) && knows_sum_state());
        if (inlines) import_callees(module, bitcode_, *symbols_);
        std::move(steps).link_into(module);
    }

    std::string finish(llvm::MemoryBufferRef object, Job &job) override {
        job.phase("link");
        return link(object, *symbols_);
    }

   private:
    bool knows_sum_state() {
        if (!knows_sum_state_) {
            const auto numeric = bitcode_.file("postgres/utils/adt/numeric.bc");
            knows_sum_state_ = numeric && has_sum_state(*numeric);
        }
        return *knows_sum_state_;
    }

    Bitcode bitcode_;
    std::optional<bool> knows_sum_state_;
    // The current job's.
    std::unique_ptr<Symbols> symbols_;
};

} // namespace
} // namespace isojit::postgres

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
        // It then runs only on a core that no query wants.
        const sched_param none = {};
        if (sched_setscheduler(0, SCHED_IDLE, &none) != 0)
            throw std::system_error(errno, std::generic_category(), "cannot lower its priority");
        const std::string folder = llvm::sys::path::parent_path(program).str() + "/bitcode";
        return llvm_isolate::Compiler(std::make_shared<postgres::Shapes>(folder));
    };
    serve_if_isolate(make_compiler, ISOLATE_IDENTITY);
    std::fputs("isojit-postgres is an isolate: a pool or `isojit replay` starts it\n", stderr);
    return 2;
} catch (const std::exception &error) {
    std::fprintf(stderr, "isojit-postgres: %s\n", error.what());
    return 1;
}
