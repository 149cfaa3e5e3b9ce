// run FILE...: compiles each module in an isolate, and prints what its function `run` returns.

#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

#include <isojit/orc.hpp>

using namespace llvm;

namespace {

Error error_of(const Twine &text) {
    return make_error<StringError>(text, inconvertibleErrorCode());
}

Expected<int64_t> run(orc::LLJIT &jit, orc::JITDylib &library, StringRef path) {
    auto file = MemoryBuffer::getFile(path);
    if (!file) return errorCodeToError(file.getError());
    StringRef text = (*file)->getBuffer();
    text.consume_front("\xef\xbb\xbf");
    auto context = std::make_unique<LLVMContext>();
    SMDiagnostic problem;
    auto module = parseIR(MemoryBufferRef(text, path), problem, *context);
    if (!module)
        return error_of("line " + Twine(problem.getLineNo()) + ": " + problem.getMessage());
    const Function *function = module->getFunction("run");
    const bool is_wide = function && function->getReturnType()->isIntegerTy(64);
    if (!function || function->arg_size() != 0 ||
        !(is_wide || function->getReturnType()->isIntegerTy(32))) {
        return error_of("it has no function i32 @run() or i64 @run()");
    }

    auto process = orc::DynamicLibrarySearchGenerator::GetForCurrentProcess(
        jit.getDataLayout().getGlobalPrefix());
    if (!process) return process.takeError();
    library.addGenerator(std::move(*process));
    if (Error error = jit.addIRModule(library, {std::move(module), std::move(context)}))
        return error;
    auto symbol = jit.lookup(library, "run");
    if (!symbol) return symbol.takeError();
#if LLVM_VERSION_MAJOR >= 15
    return is_wide ? symbol->toPtr<int64_t()>()() : symbol->toPtr<int32_t()>()();
#else
    const auto address = symbol->getAddress();
    return is_wide ? jitTargetAddressToFunction<int64_t (*)()>(address)()
                   : jitTargetAddressToFunction<int32_t (*)()>(address)();
#endif
}

// Names and messages come from the files, and must not drive the terminal.
void print_line(StringRef text) {
    for (const char letter : text.rtrim()) {
        const bool is_control = static_cast<unsigned char>(letter) < ' ' || letter == 0x7f;
        outs() << (is_control ? ' ' : letter);
    }
    outs() << '\n';
    outs().flush();
}

} // namespace

int main(int argc, char **argv) {
    if (argc < 2) return errs() << "usage: run FILE...\n", 2;
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    isojit::orc::Options options;
    // In the build's folder it is not on the path yet.
    const std::string beside =
        (sys::path::parent_path(sys::fs::getMainExecutable(argv[0], nullptr)) + "/isojit-llvm")
            .str();
    if (sys::fs::can_execute(beside)) options.program = beside;
    auto jit = ExitOnError("run: ", 2)(isojit::orc::isolate(orc::LLJITBuilder(), options).create());

    // A lookup says only that it failed. The cause comes here first.
    std::string cause;
    jit->getExecutionSession().setErrorReporter(
        [&](Error error) { cause = toString(std::move(error)); });
    int status = 0;
    for (int i = 1; i < argc; i++) {
        cause.clear();
        auto value = run(*jit, cantFail(jit->createJITDylib(std::to_string(i))), argv[i]);
        status |= !value;
        const std::string outcome = value ? std::to_string(*value) : toString(value.takeError());
        print_line(argv[i] + (": " + (cause.empty() ? outcome : cause)));
    }
    return status;
}
