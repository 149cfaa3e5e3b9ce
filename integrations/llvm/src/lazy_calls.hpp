// What happens at the call of a lazily compiled function that has no code.
//
// ORC then jumps to one address for all functions, with nothing to say which was called, and the
// failure may have happened on another thread. So each stub first leads through a trampoline of
// ours, which notes the function on the calling thread and goes on to ORC's. ORC points the stub
// at the code once there is some, so later calls cost nothing more.
#pragma once

#include <isojit/orc.hpp>
#include <map>
#include <mutex>

namespace isojit::orc {

// The failed compilations of one JIT, each kept until a call of its function asks for it.
class LazyFailures {
   public:
    void record(const llvm::Module &module, const CompileFailure &failure);

    // Null if no compilation of `symbol` has failed.
    std::shared_ptr<const CompileFailure> take(const std::string &symbol);

   private:
    std::mutex lock_;
    // Several libraries may define one name.
    std::multimap<std::string, std::shared_ptr<const CompileFailure>> by_symbol_;
};

// Sends the failed calls of the builder's JIT to `handler`, which may be empty, and then to a fatal
// error. It gives null and does nothing if the builder has its own way to handle them.
std::shared_ptr<LazyFailures> handle_failed_calls(llvm::orc::LLLazyJITBuilderState &builder,
                                                  const Options::FailedCallHandler &handler);

} // namespace isojit::orc
