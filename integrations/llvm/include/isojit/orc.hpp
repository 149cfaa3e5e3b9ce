// Moves an LLJIT's optimising and code generation into isolates. It needs no exceptions.
#ifndef ISOJIT_ORC_HPP
#define ISOJIT_ORC_HPP

#include <isojit.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include <functional>
#include <string>

namespace isojit::orc {

class CompileFailure;

struct Options {
    using FailedCallHandler = std::function<void(const CompileFailure &)>;

    // The passes for each module, as for `opt -passes`. Empty runs none, as a plain LLJIT does.
    std::string pipeline = "default<O2>";
    // A name without a slash is looked up in PATH.
    std::string program = "isojit-llvm";
    // For a cluster, `program` is "isojitd", and these are {"relay", URL}.
    std::vector<std::string> arguments;
    // The socket of a pool to borrow from, in place of starting `program`.
    std::string pool;
    // A folder in which objects are kept, so that an equal module is not compiled again. With a
    // pool, use `configure` instead, and name the pool's build there.
    std::string cache;
    // How many modules are compiled at once. 0 is one for each of the builder's compile threads.
    unsigned isolates = 0;
    // Sets anything else: limits, the sandbox, bundles, listeners. An error fails the JIT's
    // creation.
    std::function<isojit_status(isojit_builder *)> configure;
    // Whether the JIT links the C library. Passes may then add calls of it, such as `memset` for a
    // loop, and take a function that has one of its names to be that function.
    bool library_calls = false;
    // For an `LLLazyJIT`. It runs in place of a function that failed to compile or to link, at each
    // call and on the calling thread. It may throw or `longjmp`. If it returns, or is empty, the
    // failure is a fatal error of LLVM's.
    FailedCallHandler on_failed_call;
};

// Why a module gave no object. Like every error of compiling, it goes to the session's error
// reporter, and the lookup then fails.
class CompileFailure : public llvm::ErrorInfo<CompileFailure> {
   public:
    static char ID;

    // Empty if a lazy function compiled, and failed later.
    std::string module;
    // 0 if no isolate began on it, or if it compiled.
    isojit_failure_kind kind = 0;
    std::string reason;
    // What an isolate printed before it died.
    std::string trace;
    // The folder of the bundle, if the failure left one.
    std::string bundle;
    // Only for `Options::on_failed_call`: the function that was called.
    std::string function;

    void log(llvm::raw_ostream &out) const override;
    std::error_code convertToErrorCode() const override;
};

// For a JIT that is put together from layers. `options.isolates` of 0 is one isolate here.
llvm::Expected<std::unique_ptr<llvm::orc::IRCompileLayer::IRCompiler>> make_compiler(
    llvm::orc::JITTargetMachineBuilder target, const Options &options = {});

namespace detail {
void set_up(llvm::orc::LLJITBuilderState &builder, Options options);
void set_up(llvm::orc::LLLazyJITBuilderState &builder, Options options);
} // namespace detail

// For an `LLJITBuilder` or an `LLLazyJITBuilder`, which it gives back. It turns on concurrent
// compilation if `options.isolates` needs it.
template <class Builder>
Builder &&isolate(Builder &&builder, Options options = {}) {
    detail::set_up(builder, std::move(options));
    return std::forward<Builder>(builder);
}

} // namespace isojit::orc

#endif
