#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/IR/DiagnosticInfo.h>

#include <isojit.hpp>
#include <isojit/orc.hpp>

#include "lazy_calls.hpp"
#include "request.hpp"
#include "waiting_layer.hpp"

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

// An object that stays where the client put it.
class TicketBuffer : public llvm::MemoryBuffer {
   public:
    TicketBuffer(Ticket ticket, std::string name)
        : ticket_(std::move(ticket)), name_(std::move(name)) {
        const std::string_view object = ticket_.wait();
        const bool needs_zero_at_end = false;
        init(object.data(), object.data() + object.size(), needs_zero_at_end);
    }

    llvm::StringRef getBufferIdentifier() const override { return name_; }
    BufferKind getBufferKind() const override { return MemoryBuffer_Malloc; }

   private:
    Ticket ticket_;
    std::string name_;
};

// The ticket has succeeded.
std::unique_ptr<llvm::MemoryBuffer> object_of(Ticket ticket, const std::string &name) {
    const std::string_view object = ticket.wait();
    // LLVM reads ELF's tables in place, and the client promises no alignment.
    if (!llvm::isAddrAligned(llvm::Align::Of<uint64_t>(), object.data()))
        return llvm::MemoryBuffer::getMemBufferCopy({object.data(), object.size()}, name);
    return std::make_unique<TicketBuffer>(std::move(ticket), name);
}

// Any number of threads may call it at once.
class IsolatedCompiler : public IRCompileLayer::IRCompiler {
   public:
    IsolatedCompiler(const llvm::TargetMachine &machine, const Options &options, Client client,
                     std::shared_ptr<LazyFailures> lazy_failures)
        : IRCompiler(llvm::orc::irManglingOptionsFromTargetOptions(machine.Options)),
          header_(llvm_request::header(machine, options.pipeline, options.library_calls)),
          optimises_(!options.pipeline.empty()),
          lazy_failures_(std::move(lazy_failures)),
          client_(std::move(client)) {}

    llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> operator()(llvm::Module &module) override {
        const std::string &name = module.getModuleIdentifier();
        std::optional<Ticket> ticket;
        try {
            ticket = take_early_ticket(module);
            if (!ticket) ticket = submit(module);
            ticket->wait();
            pass_warnings_on(*ticket, module.getContext());
        } catch (const std::exception &error) {
            auto failed = failure(name, error.what(), ticket);
            if (lazy_failures_) lazy_failures_->record(module, *failed);
            return llvm::Error(std::move(failed));
        }
        return object_of(std::move(*ticket), name + "-jitted-objectbuffer");
    }

    void attach_to(llvm::orc::LLJIT &jit) {
        waiting_layer_ = wait_instead_of_copying(
            jit, [this](llvm::Module &module) { return submit_early(module); });
    }

   private:
    Ticket submit(llvm::Module &module) const {
        if (optimises_) keep_promised_symbols(module);
        const auto request = llvm_request::encode(header_, module);
        return client_.submit(Task(module.getModuleIdentifier(), {request.data(), request.size()}));
    }

    const isojit_ticket *submit_early(llvm::Module &module) {
        try {
            Ticket ticket = submit(module);
            const std::lock_guard<std::mutex> held(lock_);
            return early_tickets_.emplace(&module, std::move(ticket)).first->second.get();
        } catch (const std::exception &) {
            // `operator()` submits it then, and can report why that fails.
            return nullptr;
        }
    }

    std::optional<Ticket> take_early_ticket(const llvm::Module &module) {
        const std::lock_guard<std::mutex> held(lock_);
        auto entry = early_tickets_.extract(&module);
        if (!entry) return std::nullopt;
        return std::move(entry.mapped());
    }

    // To the context's handler, which would have had them in process.
    static void pass_warnings_on(const Ticket &ticket, llvm::LLVMContext &context) {
        const isojit_summary summary = ticket.summary();
        for (const std::string_view warning :
             isojit::detail::views(summary.warnings, summary.warning_count)) {
            context.diagnose(
                llvm::DiagnosticInfoInlineAsm(0, llvm::StringRef(warning), llvm::DS_Warning));
        }
    }

    static std::unique_ptr<CompileFailure> failure(const std::string &name, const char *reason,
                                                   const std::optional<Ticket> &ticket) {
        auto made = std::make_unique<CompileFailure>();
        made->module = name;
        made->reason = reason;
        auto summary = blank<isojit_summary>();
        if (ticket && isojit_ticket_summary(ticket->get(), &summary) == ISOJIT_OK) {
            made->kind = ticket->failure().value_or(isojit_failure{}).kind;
            made->trace = isojit::detail::view(summary.trace, summary.trace_length);
            made->bundle = isojit::detail::view(summary.bundle, summary.bundle_length);
        }
        return made;
    }

    std::string header_;
    bool optimises_;
    // Null unless failed calls of an `LLLazyJIT` are ours to handle.
    std::shared_ptr<LazyFailures> lazy_failures_;
    Client client_;
    std::unique_ptr<llvm::orc::IRLayer> waiting_layer_;
    std::mutex lock_;
    std::map<const llvm::Module *, Ticket> early_tickets_;
};

llvm::Expected<std::unique_ptr<IsolatedCompiler>> start_compiler(
    llvm::orc::JITTargetMachineBuilder target, const Options &options,
    std::shared_ptr<LazyFailures> lazy_failures) {
    auto machine = target.createTargetMachine();
    if (!machine) return machine.takeError();
    try {
        Isolate isolate =
            options.pool.empty() ? Isolate::command(options.program) : Isolate::pool(options.pool);
        for (const std::string &argument : options.arguments) isolate.arg(argument);
        Builder builder(isolate);
        builder.identity(llvm_request::IDENTITY)
            .set(ISOJIT_OPTION_ISOLATES, std::max(options.isolates, 1U));
        if (!options.cache.empty()) builder.cache(options.cache);
        if (options.configure) check(options.configure(builder.get()));
        return std::make_unique<IsolatedCompiler>(**machine, options, builder.start(),
                                                  std::move(lazy_failures));
    } catch (const std::exception &error) {
        return llvm::make_error<llvm::StringError>(error.what(), llvm::inconvertibleErrorCode());
    }
}

void compile_concurrently(llvm::orc::LLJITBuilderState &builder,
                          [[maybe_unused]] unsigned threads) {
#if LLVM_VERSION_MAJOR >= 19
    // Compile threads would rule out the host's own session or process control, which it may yet
    // set.
    if (!builder.SupportConcurrentCompilation) builder.SupportConcurrentCompilation = true;
#else
    if (builder.NumCompileThreads == 0) builder.NumCompileThreads = threads;
#endif
}

void set_compiler(llvm::orc::LLJITBuilderState &builder, Options options,
                  const std::shared_ptr<LazyFailures> &lazy_failures) {
    if (options.isolates == 0) options.isolates = builder.NumCompileThreads;
    if (options.isolates > 1) compile_concurrently(builder, options.isolates);
    // It stays null if the host gives the builder another compiler.
    const auto started = std::make_shared<IsolatedCompiler *>();
    builder.CreateCompileFunction = [options, lazy_failures,
                                     started](llvm::orc::JITTargetMachineBuilder target) {
        auto compiler = start_compiler(std::move(target), options, lazy_failures);
        if (compiler) *started = compiler->get();
        return compiler;
    };
    before_first_use(builder, [started](llvm::orc::LLJIT &jit) {
        if (IsolatedCompiler *compiler = std::exchange(*started, nullptr)) compiler->attach_to(jit);
    });
}

} // namespace

char CompileFailure::ID;

void CompileFailure::log(llvm::raw_ostream &out) const {
    if (!function.empty()) out << "cannot call " << function << ": ";
    if (!module.empty()) out << module << " did not compile: ";
    out << reason;
    if (!bundle.empty()) out << " (see " << bundle << ")";
}

std::error_code CompileFailure::convertToErrorCode() const {
    return llvm::inconvertibleErrorCode();
}

llvm::Expected<std::unique_ptr<IRCompileLayer::IRCompiler>> make_compiler(
    llvm::orc::JITTargetMachineBuilder target, const Options &options) {
    return start_compiler(std::move(target), options, nullptr);
}

void detail::set_up(llvm::orc::LLJITBuilderState &builder, Options options) {
    set_compiler(builder, std::move(options), nullptr);
}

void detail::set_up(llvm::orc::LLLazyJITBuilderState &builder, Options options) {
    const auto failures = handle_failed_calls(builder, options.on_failed_call);
    set_compiler(builder, std::move(options), failures);
}

} // namespace isojit::orc
