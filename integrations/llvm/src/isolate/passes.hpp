// Running a pipeline, with a phase for each pass.
#pragma once

#include <isojit.hpp>

#include "../request.hpp"

namespace isojit::llvm_isolate {

// It throws if the pipeline is wrong, or the job is cancelled.
void run_pipeline(const Job &job, llvm::Module &module, const llvm_request::Target &target);

} // namespace isojit::llvm_isolate
