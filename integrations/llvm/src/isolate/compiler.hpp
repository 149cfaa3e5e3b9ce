// LLVM as an isolate's compiler: a request in, an object out.
#pragma once

#include <llvm/Support/MemoryBufferRef.h>

#include <isojit.hpp>
#include <map>

#include "../request.hpp"

namespace isojit::llvm_isolate {

// What a particular isolate does around the usual steps.
class Additions {
   public:
    virtual ~Additions() = default;

    // It may change a verified module before the pipeline runs.
    virtual void prepare(llvm::Module &module, Job &job) = 0;

    // What to return in place of the object.
    virtual std::string finish(llvm::MemoryBufferRef object, Job &job) = 0;
};

class Compiler {
   public:
    // There can be one in a process, as it takes over LLVM's handlers for fatal errors.
    explicit Compiler(std::shared_ptr<Additions> additions = nullptr);

    void operator()(Job &job);

   private:
    llvm_request::Target &target_for(llvm::StringRef header);

    std::shared_ptr<Additions> additions_;
    // By their headers. A machine's first use builds large tables.
    std::map<std::string, llvm_request::Target, std::less<>> targets_;
};

} // namespace isojit::llvm_isolate
