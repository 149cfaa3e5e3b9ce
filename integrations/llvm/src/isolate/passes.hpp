// Running a pipeline, with a phase for each pass.
#pragma once

#include <llvm/Target/TargetMachine.h>

#include <isojit.hpp>

namespace isojit::llvm_isolate {

// It throws if the pipeline is wrong, or the job is cancelled.
void run_pipeline(const Job &job, llvm::Module &module, llvm::TargetMachine &machine,
                  llvm::StringRef pipeline);

} // namespace isojit::llvm_isolate
