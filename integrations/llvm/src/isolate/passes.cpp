#include "passes.hpp"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>

#include "graphs.hpp"
#include "memory_calls.hpp"

namespace isojit::llvm_isolate {
namespace {

// A larger function is dumped only before and after the pipeline, or dumps would take minutes.
constexpr unsigned LARGEST_TRACED_FUNCTION = 2000;

// Whether it only runs other passes.
bool is_manager(llvm::StringRef pass) {
    return pass.contains("PassManager") || pass.contains("PassAdaptor") ||
           pass.contains("RepeatedPass") || pass.contains("WrapperPass");
}

const llvm::Function *function_in(const llvm::Any &unit) {
#if LLVM_VERSION_MAJOR >= 16
    const auto *function = llvm::any_cast<const llvm::Function *>(&unit);
    return function ? *function : nullptr;
#else
    return llvm::any_isa<const llvm::Function *>(unit)
               ? llvm::any_cast<const llvm::Function *>(unit)
               : nullptr;
#endif
}

} // namespace

void run_pipeline(const Job &job, llvm::Module &module, const llvm_request::Target &target) {
    if (target.pipeline.empty()) return;
    // LLVM's frames cannot take an exception. So it is kept, and the passes that are left are
    // skipped.
    std::exception_ptr thrown;
    auto unless_stopped = [&](auto work) {
        try {
            if (!thrown) work();
        } catch (...) {
            thrown = std::current_exception();
        }
    };
    llvm::PassInstrumentationCallbacks callbacks;
    llvm::OptNoneInstrumentation heeds_optnone(false);
    heeds_optnone.registerCallbacks(callbacks);
    callbacks.registerShouldRunOptionalPassCallback(
        [&](llvm::StringRef, const llvm::Any &) { return !thrown; });
    callbacks.registerBeforeNonSkippedPassCallback([&](llvm::StringRef pass, const llvm::Any &) {
        if (!is_manager(pass)) unless_stopped([&] { job.phase(pass); });
    });
    if (job.wants_dumps()) {
        callbacks.registerAfterPassCallback(
            [&](llvm::StringRef pass, const llvm::Any &unit, const llvm::PreservedAnalyses &kept) {
                const llvm::Function *function = function_in(unit);
                if (!function || kept.areAllPreserved() || is_manager(pass) ||
                    function->getInstructionCount() > LARGEST_TRACED_FUNCTION)
                    return;
                unless_stopped([&] { dump_function(job, *function, ("after " + pass).str()); });
            });
    }

    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager cycles;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(target.machine.get(), llvm::PipelineTuningOptions(), {}, &callbacks);
    if (!target.library_calls) {
        llvm::TargetLibraryInfoImpl no_library(target.machine->getTargetTriple());
        no_library.disableAllFunctions();
        // The first to be registered is kept.
        functions.registerPass([&] { return llvm::TargetLibraryAnalysis(no_library); });
    }
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(cycles);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, cycles, modules);
    llvm::ModulePassManager passes;
    if (auto error = builder.parsePassPipeline(passes, target.pipeline)) {
        throw std::invalid_argument("the pipeline is wrong: " + llvm::toString(std::move(error)));
    }
    const Intrinsics original = intrinsics_used_by(module);
    passes.run(module, modules);
    if (thrown) std::rethrow_exception(thrown);
    if (!target.library_calls) expand_new_memory_calls(module, *target.machine, original);
}

} // namespace isojit::llvm_isolate
