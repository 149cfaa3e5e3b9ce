#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/IR/DiagnosticInfo.h>

#include <isojit.hpp>
#include <isojit/orc.hpp>

#include "request.hpp"

namespace isojit::orc {
namespace {

using llvm::orc::IRCompileLayer;

// The JIT has promised these symbols, so no pass may drop one for being unused.
void keep_promised_symbols(llvm::Module &module) {
    for (llvm::GlobalValue &value : module.global_values()) {
        if (value.hasLinkOnceLinkage())
            value.setLinkage(llvm::GlobalValue::getWeakLinkage(value.hasLinkOnceODRLinkage()));
    }
}

// Any number of threads may call it at once.
class IsolatedCompiler : public IRCompileLayer::IRCompiler {
   public:
    IsolatedCompiler(const llvm::TargetMachine &machine, const std::string &pipeline, Client client)
        : IRCompiler(llvm::orc::irManglingOptionsFromTargetOptions(machine.Options)),
          header_(llvm_request::header(machine, pipeline)),
          optimises_(!pipeline.empty()),
          client_(std::move(client)) {}

    llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> operator()(llvm::Module &module) override {
        const std::string &name = module.getModuleIdentifier();
        std::optional<Ticket> ticket;
        try {
            if (optimises_) keep_promised_symbols(module);
            const auto request = llvm_request::encode(header_, module);
            ticket = client_.submit(Task(name, {request.data(), request.size()}));
            const std::string_view object = ticket->wait();
            pass_warnings_on(*ticket, module.getContext());
            return llvm::MemoryBuffer::getMemBufferCopy({object.data(), object.size()},
                                                        name + "-jitted-objectbuffer");
        } catch (const std::exception &error) {
            return failure(name, error.what(), ticket);
        }
    }

   private:
    // To the context's handler, which would have had them in process.
    static void pass_warnings_on(const Ticket &ticket, llvm::LLVMContext &context) {
        const isojit_summary summary = ticket.summary();
        for (const std::string_view warning :
             detail::views(summary.warnings, summary.warning_count)) {
            context.diagnose(
                llvm::DiagnosticInfoInlineAsm(0, llvm::StringRef(warning), llvm::DS_Warning));
        }
    }

    static llvm::Error failure(const std::string &name, const char *reason,
                               const std::optional<Ticket> &ticket) {
        auto made = std::make_unique<CompileFailure>();
        made->module = name;
        made->reason = reason;
        auto summary = blank<isojit_summary>();
        if (ticket && isojit_ticket_summary(ticket->get(), &summary) == ISOJIT_OK) {
            made->kind = ticket->failure().value_or(isojit_failure{}).kind;
            made->trace = detail::view(summary.trace, summary.trace_length);
            made->bundle = detail::view(summary.bundle, summary.bundle_length);
        }
        return llvm::Error(std::move(made));
    }

    std::string header_;
    bool optimises_;
    Client client_;
};

} // namespace

char CompileFailure::ID;

void CompileFailure::log(llvm::raw_ostream &out) const {
    out << module << " did not compile: " << reason;
    if (!bundle.empty()) out << " (see " << bundle << ")";
}

std::error_code CompileFailure::convertToErrorCode() const {
    return llvm::inconvertibleErrorCode();
}

llvm::Expected<std::unique_ptr<IRCompileLayer::IRCompiler>> make_compiler(
    llvm::orc::JITTargetMachineBuilder target, const Options &options) {
    auto machine = target.createTargetMachine();
    if (!machine) return machine.takeError();
    try {
        Isolate isolate = options.pool.empty() ? Isolate::command(options.program)
                                               : Isolate::pool(options.pool);
        for (const std::string &argument : options.arguments) isolate.arg(argument);
        Builder builder(isolate);
        builder.identity(llvm_request::IDENTITY)
            .set(ISOJIT_OPTION_ISOLATES, std::max(options.isolates, 1U));
        if (!options.cache.empty()) builder.cache(options.cache);
        if (options.configure) check(options.configure(builder.get()));
        return std::make_unique<IsolatedCompiler>(**machine, options.pipeline, builder.start());
    } catch (const std::exception &error) {
        return llvm::make_error<llvm::StringError>(error.what(), llvm::inconvertibleErrorCode());
    }
}

} // namespace isojit::orc
