// LLVM as an isolate's compiler: a request in, an object out.
#pragma once

#include <isojit.hpp>
#include <map>

#include "../request.hpp"

namespace isojit::llvm_isolate {

class Compiler {
   public:
    // It may change a verified module before the pipeline runs.
    using Prepare = std::function<void(llvm::Module &, Job &)>;

    // There can be one in a process, as it takes over LLVM's handlers for fatal errors.
    explicit Compiler(Prepare prepare = nullptr);

    void operator()(Job &job);

   private:
    llvm_request::Target &target_for(llvm::StringRef header);

    Prepare prepare_;
    // By their headers. A machine's first use builds large tables.
    std::map<std::string, llvm_request::Target, std::less<>> targets_;
};

} // namespace isojit::llvm_isolate
