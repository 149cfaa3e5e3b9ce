#include "compiler.hpp"

#include <llvm/AsmParser/LLParser.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/IR/AutoUpgrade.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

#include "../versions.hpp"
#include "graphs.hpp"
#include "passes.hpp"

namespace isojit::llvm_isolate {
namespace {

constexpr size_t MOST_TARGETS = 8;

// For the handlers of fatal errors. Only the thread that has the job can end it.
thread_local const Job *current_job = nullptr;

[[noreturn]] void end_fatally(void *, const char *reason, bool) {
    if (current_job) current_job->fatal(reason);
    std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
    std::abort();
}

// Without a handler, LLVM would exit at the first error.
class Diagnostics : public llvm::DiagnosticHandler {
   public:
    Diagnostics(const Job &job, std::string &errors) : job_(job), errors_(errors) {}

    bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
        const auto severity = info.getSeverity();
        if (severity != llvm::DS_Error && severity != llvm::DS_Warning) return true;
        std::string text;
        llvm::raw_string_ostream out(text);
        llvm::DiagnosticPrinterRawOStream printer(out);
        info.print(printer);
        const llvm::StringRef message = llvm::StringRef(out.str()).rtrim();
        if (severity == llvm::DS_Warning) {
            // LLVM's frames cannot take an exception, and a cancel is seen again later.
            isojit_job_warn(job_.get(), message.data(), message.size());
        } else {
            errors_.append(errors_.empty() ? "" : "\n").append(message);
        }
        return true;
    }

   private:
    const Job &job_;
    std::string &errors_;
};

[[noreturn]] void fail(const llvm::Twine &reason) {
    throw std::runtime_error(llvm::StringRef(reason.str()).rtrim().str());
}

// LLVM's readers end by dropping debug information that does not state its version. A module that
// is compiled where it was built need not state one.
void state_debug_version(llvm::Module &module) {
    if (!module.getNamedMetadata("llvm.dbg.cu") || module.getModuleFlag("Debug Info Version"))
        return;
    module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
}

#if LLVM_VERSION_MAJOR >= 16
auto layout_unless_own(const llvm::DataLayout &layout) {
    return [&layout](llvm::StringRef, llvm::StringRef own) {
        return own.empty() ? layout.getStringRepresentation() : own.str();
    };
}
#endif

std::unique_ptr<llvm::Module> read_bitcode(llvm::MemoryBufferRef bitcode,
                                           [[maybe_unused]] const llvm::DataLayout &layout,
                                           llvm::LLVMContext &context) {
#if LLVM_VERSION_MAJOR >= 16
    auto module = llvm::getLazyBitcodeModule(bitcode, context, false, false,
                                             llvm::ParserCallbacks(layout_unless_own(layout)));
#else
    auto module = llvm::getLazyBitcodeModule(bitcode, context);
#endif
    const auto refuse = [&](llvm::Error error) {
        fail(bitcode.getBufferIdentifier() + ": " + llvm::toString(std::move(error)));
    };
    if (!module) refuse(module.takeError());
    state_debug_version(**module);
    if (auto error = (*module)->materializeAll()) refuse(std::move(error));
    return std::move(*module);
}

std::unique_ptr<llvm::Module> read_text(llvm::StringRef bytes, llvm::StringRef name,
                                        const llvm::DataLayout &layout,
                                        llvm::LLVMContext &context) {
    llvm::SourceMgr sources;
    // The copy has the zero at its end that the parser needs.
    const unsigned id =
        sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(bytes, name), {});
#if LLVM_VERSION_MAJOR >= 16
    const auto give_layout = layout_unless_own(layout);
#else
    // This version does not say whether the module names a layout.
    const auto give_layout = [&](llvm::StringRef) -> llvm::Optional<std::string> {
        if (bytes.contains("target datalayout")) return llvm::None;
        return layout.getStringRepresentation();
    };
#endif
    auto module = std::make_unique<llvm::Module>(name, context);
    llvm::SMDiagnostic problem;
    const bool upgrades_debug_info = false;
    if (llvm::LLParser(sources.getMemoryBuffer(id)->getBuffer(), sources, problem, module.get(),
                       nullptr, context)
            .Run(upgrades_debug_info, give_layout)) {
        std::string text;
        llvm::raw_string_ostream out(text);
        problem.print(nullptr, out, false, false);
        fail(out.str());
    }
    state_debug_version(*module);
    llvm::UpgradeDebugInfo(*module);
    return module;
}

// The layout decides the offsets that the optimiser folds, and the alignments that text leaves out.
std::unique_ptr<llvm::Module> parse(llvm::StringRef bytes, llvm::StringRef name,
                                    const llvm::TargetMachine &machine,
                                    llvm::LLVMContext &context) {
    const llvm::DataLayout layout = machine.createDataLayout();
    const bool is_bitcode =
        bytes.size() >= 4 && llvm::isBitcode(bytes.bytes_begin(), bytes.bytes_end());
    auto module = is_bitcode ? read_bitcode({bytes, name}, layout, context)
                             : read_text(bytes, name, layout, context);
    if (module->getDataLayoutStr().empty()) module->setDataLayout(layout);
    if (module->getDataLayout() != layout) {
        fail("the module's data layout is " + module->getDataLayoutStr() + ", and the target's " +
             layout.getStringRepresentation());
    }
    if (llvm::Triple(module->getTargetTriple()).str().empty())
        module->setTargetTriple(versions::triple(machine.getTargetTriple().str()));
    return module;
}

void verify(const llvm::Module &module) {
    std::string text;
    llvm::raw_string_ostream out(text);
    if (llvm::verifyModule(module, &out)) fail("the module is invalid: " + out.str());
}

void attach(const Job &job, std::string_view name, const llvm::Module &module) {
    job.attach(name, [&] {
        std::string text;
        llvm::raw_string_ostream(text) << module;
        return text;
    });
}

} // namespace

Compiler::Compiler(std::shared_ptr<Additions> additions) : additions_(std::move(additions)) {
    llvm::install_fatal_error_handler(end_fatally);
    llvm::install_bad_alloc_error_handler(end_fatally);
    llvm::install_out_of_memory_new_handler();
    // On some CPUs this reads a file, which the sandbox would later refuse.
    target_for({});
}

llvm_request::Target &Compiler::target_for(llvm::StringRef header) {
    if (auto known = targets_.find(std::string_view(header)); known != targets_.end())
        return known->second;
    // The first is this machine's, and stays.
    if (targets_.size() == MOST_TARGETS)
        targets_.erase(std::next(targets_.begin()), targets_.end());
    return targets_.emplace(header.str(), llvm_request::decode(header)).first->second;
}

void Compiler::operator()(Job &job) {
    current_job = &job;
    const std::unique_ptr<Job, void (*)(Job *)> forget_job(&job,
                                                           [](Job *) { current_job = nullptr; });
    job.phase("parse");
    const llvm_request::Parts parts = llvm_request::split(job.request());
    const llvm_request::Target &target = target_for(parts.header);
    std::string errors;
    auto fail_on_errors = [&] { errors.empty() ? void() : fail(errors); };
    llvm::LLVMContext context;
    context.setDiagnosticHandler(std::make_unique<Diagnostics>(job, errors));
    job.attach("request.bin", [&] { return job.request(); });
    const auto module = parse(parts.module, job.name(), *target.machine, context);
    attach(job, "input.ll", *module);
    job.phase("verify");
    verify(*module);
    job.open_scope(job.name());
    dump_module(job, *module, "before optimisation");
    const Graph parsed = graph_of(*module);
    job.tier_finished(ISOJIT_STAGE_FRONTEND, &parsed);

    if (additions_) additions_->prepare(*module, job);
    run_pipeline(job, *module, target);
    fail_on_errors();
    attach(job, "optimised.ll", *module);
    dump_module(job, *module, "after optimisation");

    job.phase("codegen");
    auto object = llvm::orc::SimpleCompiler(*target.machine)(*module);
    if (!object)
        errors.append(errors.empty() ? "" : "\n").append(llvm::toString(object.takeError()));
    fail_on_errors();
    const std::string finished = additions_ ? additions_->finish(**object, job) : "";
    const Graph emitted = graph_of(*module);
    job.tier_finished(ISOJIT_STAGE_BACKEND, &emitted);
    const CodeInfo info = info_of(*module, **object);
    job.succeed(additions_ ? llvm::StringRef(finished) : (*object)->getBuffer(), &emitted, &info);
}

} // namespace isojit::llvm_isolate
