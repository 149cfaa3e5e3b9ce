#include "lazy_calls.hpp"

#include <llvm/ExecutionEngine/Orc/OrcABISupport.h>
#include <llvm/IR/Mangler.h>

#include <atomic>

#include "versions.hpp"

namespace isojit::orc {
namespace {

using llvm::orc::IndirectStubsManager;
using llvm::orc::TrampolinePool;

#if defined(__x86_64__)
using Abi = llvm::orc::OrcX86_64_SysV;
#elif defined(__aarch64__)
using Abi = llvm::orc::OrcAArch64;
#else
#error "isojit runs on x86-64 and AArch64"
#endif

#if LLVM_VERSION_MAJOR >= 17
using Address = llvm::orc::ExecutorAddr;
using Symbol = llvm::orc::ExecutorSymbolDef;
Address address_of(void (*function)()) { return Address::fromPtr(function); }
#else
using Address = llvm::JITTargetAddress;
using Symbol = llvm::JITEvaluatedSymbol;
Address address_of(void (*function)()) { return llvm::pointerToJITTargetAddress(function); }
#endif

constexpr char NOT_LINKED[] =
    "it did not link, or needs something that failed: the session's error reporter got the cause";

// What the stubs of one JIT share.
struct Handling {
    std::shared_ptr<LazyFailures> failures;
    Options::FailedCallHandler handler;
};

struct LazyFunction {
    std::string name;
    Address orc_trampoline{};
    std::shared_ptr<const Handling> handling;
    std::atomic<bool> has_code{false};
    std::once_flag is_explained;
    CompileFailure failure;
};

// The functions that this thread has called before they had code, the latest last. There can be
// several, since ORC runs the host's callbacks during such a call, and they may call the JIT.
thread_local std::vector<std::shared_ptr<LazyFunction>> first_calls;

void note_first_call(const std::shared_ptr<LazyFunction> &function) {
    llvm::erase_if(first_calls,
                   [&](const auto &earlier) { return earlier->has_code || earlier == function; });
    first_calls.push_back(function);
}

void explain(LazyFunction &function) {
    if (const auto recorded = function.handling->failures->take(function.name))
        function.failure = *recorded;
    else
        function.failure.reason = NOT_LINKED;
    function.failure.function = function.name;
}

// The JIT owns the function. Null if the host has replaced our stubs.
const LazyFunction *take_failed_call() {
    // Those with code were nested calls. The last stays: another thread may have given it code.
    while (first_calls.size() > 1 && first_calls.back()->has_code) first_calls.pop_back();
    if (first_calls.empty()) return nullptr;
    LazyFunction &function = *first_calls.back();
    first_calls.pop_back();
    std::call_once(function.is_explained, explain, function);
    return &function;
}

// It runs in place of the function, after ORC's frames have gone. It holds no lock and owns nothing
// while the handler runs, so that may throw or `longjmp`.
[[noreturn]] void fail_call() {
    const LazyFunction *function = take_failed_call();
    if (!function) llvm::report_fatal_error(llvm::Twine("cannot call a function: ") + NOT_LINKED);
    if (function->handling->handler) function->handling->handler(function->failure);
    llvm::report_fatal_error(llvm::Twine(function->failure.message()));
}

// The stubs of one library.
class NotingStubs : public IndirectStubsManager {
   public:
    NotingStubs(std::unique_ptr<IndirectStubsManager> stubs,
                std::shared_ptr<const Handling> handling)
        : stubs_(std::move(stubs)), handling_(std::move(handling)) {}

    llvm::Error createStub(llvm::StringRef name, Address target,
                           llvm::JITSymbolFlags flags) override {
        StubInitsMap one;
        one[name] = {target, flags};
        return createStubs(one);
    }

    llvm::Error createStubs(const StubInitsMap &wanted) override {
        StubInitsMap diverted;
        for (const auto &stub : wanted) {
            auto trampoline = trampoline_for(stub.first(), stub.second.first);
            if (!trampoline) return trampoline.takeError();
            diverted[stub.first()] = {*trampoline, stub.second.second};
        }
        return stubs_->createStubs(diverted);
    }

    Symbol findStub(llvm::StringRef name, bool only_exported) override {
        return stubs_->findStub(name, only_exported);
    }

    Symbol findPointer(llvm::StringRef name) override { return stubs_->findPointer(name); }

    llvm::Error updatePointer(llvm::StringRef name, Address code) override {
        const std::lock_guard<std::mutex> held(lock_);
        if (const auto function = by_name_.lookup(name)) function->has_code = true;
        return stubs_->updatePointer(name, code);
    }

   private:
    llvm::Expected<Address> trampoline_for(llvm::StringRef name, Address orc_trampoline) {
        const std::lock_guard<std::mutex> held(lock_);
        if (!trampolines_) {
            auto pool = llvm::orc::LocalTrampolinePool<Abi>::Create(
                [this](Address trampoline, const auto &go_to) { go_to(enter(trampoline)); });
            if (!pool) return pool.takeError();
            trampolines_ = std::move(*pool);
        }
        auto trampoline = trampolines_->getTrampoline();
        if (!trampoline) return trampoline.takeError();
        const auto function = std::make_shared<LazyFunction>();
        function->name = name.str();
        function->orc_trampoline = orc_trampoline;
        function->handling = handling_;
        by_name_[name] = function;
        by_trampoline_[*trampoline] = function;
        return *trampoline;
    }

    // On the calling thread.
    Address enter(Address trampoline) {
        const std::lock_guard<std::mutex> held(lock_);
        const std::shared_ptr<LazyFunction> &function = by_trampoline_.at(trampoline);
        note_first_call(function);
        return function->orc_trampoline;
    }

    std::unique_ptr<IndirectStubsManager> stubs_;
    std::shared_ptr<const Handling> handling_;
    std::mutex lock_;
    std::unique_ptr<TrampolinePool> trampolines_;
    llvm::StringMap<std::shared_ptr<LazyFunction>> by_name_;
    std::map<Address, std::shared_ptr<LazyFunction>> by_trampoline_;
};

} // namespace

void LazyFailures::record(const llvm::Module &module, const CompileFailure &failure) {
    const auto shared = std::make_shared<const CompileFailure>(failure);
    const std::lock_guard<std::mutex> held(lock_);
    for (const llvm::GlobalValue &value : module.global_values()) {
        if (value.isDeclarationForLinker() || !value.getValueType()->isFunctionTy()) continue;
        llvm::SmallString<64> symbol;
        llvm::Mangler::getNameWithPrefix(symbol, value.getName(), module.getDataLayout());
        by_symbol_.emplace(symbol.str(), shared);
    }
}

std::shared_ptr<const CompileFailure> LazyFailures::take(const std::string &symbol) {
    const std::lock_guard<std::mutex> held(lock_);
    const auto [first, end] = by_symbol_.equal_range(symbol);
    if (first == end) return nullptr;
    // The latest is the one that this call has caused, if it caused any.
    return by_symbol_.extract(std::prev(end)).mapped();
}

std::shared_ptr<LazyFailures> handle_failed_calls(llvm::orc::LLLazyJITBuilderState &builder,
                                                  const Options::FailedCallHandler &handler) {
    if (builder.LazyCompileFailureAddr || builder.LCTMgr) return nullptr;
    const auto handling =
        std::make_shared<const Handling>(Handling{std::make_shared<LazyFailures>(), handler});
    auto make_stubs = builder.ISMBuilder;
    if (!make_stubs) {
        const llvm::Triple here(llvm::sys::getProcessTriple());
        make_stubs = llvm::orc::createLocalIndirectStubsManagerBuilder(here);
    }
    builder.ISMBuilder = [make_stubs, handling] {
        return std::make_unique<NotingStubs>(make_stubs(), handling);
    };
    builder.LazyCompileFailureAddr = address_of(fail_call);
    return handling->failures;
}

} // namespace isojit::orc
