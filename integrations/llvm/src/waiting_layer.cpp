#include "waiting_layer.hpp"

namespace isojit::orc {
namespace {

using llvm::orc::IRLayer;
using llvm::orc::IRTransformLayer;
using llvm::orc::LLJIT;

class WaitingLayer : public IRLayer {
   public:
    WaitingLayer(IRLayer &next, SubmitEarly submit)
        : IRLayer(next.getExecutionSession(), next.getManglingOptions()),
          next_(next),
          submit_(std::move(submit)) {}

    void emit(std::unique_ptr<llvm::orc::MaterializationResponsibility> responsibility,
              llvm::orc::ThreadSafeModule module) override {
        // The compile layer reports the outcome.
        if (const isojit_ticket *ticket = module.withModuleDo(submit_))
            isojit_ticket_wait(ticket, ISOJIT_UNLIMITED, nullptr);
        next_.emit(std::move(responsibility), std::move(module));
    }

   private:
    IRLayer &next_;
    SubmitEarly submit_;
};

// LLJIT leaves its layers to derived classes, and its builders make none of ours.
struct Layers : LLJIT {
    static constexpr auto FIRST = &Layers::InitHelperTransformLayer;
    static constexpr auto SECOND = &Layers::TransformLayer;
};

} // namespace

void before_first_use([[maybe_unused]] llvm::orc::LLJITBuilderState &builder,
                      [[maybe_unused]] std::function<void(LLJIT &)> prepare) {
#if LLVM_VERSION_MAJOR >= 18
    builder.PrePlatformSetup =
        [prepare = std::move(prepare),
         own = std::move(builder.PrePlatformSetup)](LLJIT &jit) mutable -> llvm::Error {
        prepare(jit);
        return own ? own(jit) : llvm::Error::success();
    };
#elif LLVM_VERSION_MAJOR < 17
    builder.SetUpPlatform = [prepare = std::move(prepare),
                             own = builder.SetUpPlatform](LLJIT &jit) -> llvm::Error {
        prepare(jit);
        if (own) return own(jit);
        llvm::orc::setUpGenericLLVMIRPlatform(jit);
        return llvm::Error::success();
    };
#endif
}

std::unique_ptr<IRLayer> wait_instead_of_copying(LLJIT &jit, SubmitEarly submit) {
    std::unique_ptr<IRTransformLayer> &first = jit.*Layers::FIRST;
    std::unique_ptr<IRTransformLayer> &second = jit.*Layers::SECOND;
    if (!first->getCloneToNewContextOnEmit()) return nullptr;
    auto waiting = std::make_unique<WaitingLayer>(jit.getIRCompileLayer(), std::move(submit));
    // A layer cannot be given another successor.
    second = std::make_unique<IRTransformLayer>(jit.getExecutionSession(), *waiting);
    first = std::make_unique<IRTransformLayer>(jit.getExecutionSession(), *second);
    return waiting;
}

} // namespace isojit::orc
