// What the tests and the benchmark share.
#pragma once

#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/ExecutionEngine/Orc/ObjectTransformLayer.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

#include <isojit/orc.hpp>
#include <random>

#define CHECK(condition) \
    ((condition)         \
         ? void()        \
         : (llvm::errs() << __FILE__ ":" << __LINE__ << ": " #condition "\n", std::abort()))
#define HAS(text, part)                                                                \
    (llvm::StringRef(text).contains(part)                                              \
         ? void()                                                                      \
         : (llvm::errs() << __LINE__ << ": no " << (part) << " in " << (text) << "\n", \
            std::abort()))

inline const llvm::ExitOnError must;

inline void initialise_llvm() {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
}

inline llvm::orc::ThreadSafeModule module_of(llvm::StringRef text, llvm::StringRef name = "m") {
    auto context = std::make_unique<llvm::LLVMContext>();
    llvm::SMDiagnostic problem;
    auto module = llvm::parseIR(llvm::MemoryBufferRef(text, name), problem, *context);
    if (!module) problem.print("test", llvm::errs());
    CHECK(module);
    return {std::move(module), std::move(context)};
}

// Functions with loops, memory, floats and calls. `run` returns what the last one makes of them
// all. Its pointers are written in the old way, which every version reads.
inline std::string generated(unsigned seed, int functions, int steps) {
    std::mt19937 random(seed);
    std::string text;
    llvm::raw_string_ostream out(text);
    out << "@table = global [64 x i64] zeroinitializer\n";
    for (int f = 0; f < functions; f++) {
        out << "define i64 @f" << f << "(i64 %n) {\nentry:\n  br label %loop\nloop:\n"
            << "  %v0 = phi i64 [0, %entry], [%next, %loop]\n  %v1 = phi i64 [%n, %entry], [%v"
            << steps + 1 << ", %loop]\n";
        for (int v = 2; v < steps + 2; v++) {
            const std::string own = "%v" + std::to_string(v), last = "%v" + std::to_string(v - 1),
                              other = "%v" + std::to_string(random() % v);
            const char *const operations[] = {"add", "sub", "mul", "xor"};
            const unsigned kind = random() % 8;
            if (kind == 0) {
                out << "  " << own << "i = and i64 " << last << ", 63\n  " << own
                    << "p = getelementptr [64 x i64], [64 x i64]* @table, i64 0, i64 " << own
                    << "i\n  " << own << "o = load i64, i64* " << own << "p, align 8\n  store i64 "
                    << other << ", i64* " << own << "p, align 8\n  " << own << " = add i64 " << own
                    << "o, " << last << "\n";
            } else if (kind == 1) {
                out << "  " << own << "a = sitofp i64 " << last << " to double\n  " << own
                    << "b = fmul double " << own << "a, 3.0\n  " << own << "c = fadd double " << own
                    << "b, 1.0\n  " << own << " = bitcast double " << own << "c to i64\n";
            } else {
                out << "  " << own << " = " << operations[kind % 4] << " i64 " << last << ", "
                    << other << "\n";
            }
        }
        out << "  %next = add i64 %v0, 1\n  %more = icmp ult i64 %next, %n\n  br i1 %more, label "
               "%loop, label %end\nend:\n";
        if (f == 0)
            out << "  ret i64 %v" << steps + 1 << "\n}\n";
        else
            out << "  %r = call i64 @f" << f - 1 << "(i64 %n)\n  %s = add i64 %r, %v" << steps + 1
                << "\n  ret i64 %s\n}\n";
    }
    out << "define i64 @run() {\n  %n = load volatile i64, i64* getelementptr ([64 x i64], [64 x "
           "i64]* @table, i64 0, i64 0), align 8\n"
        << "  %m = add i64 %n, 9\n  %r = call i64 @f" << functions - 1
        << "(i64 %m)\n  ret i64 %r\n}\n";
    return out.str();
}

inline void optimise_here(llvm::Module &module, llvm::TargetMachine &machine,
                          const std::string &pipeline) {
    if (pipeline.empty()) return;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    must(llvm::unwrap(LLVMRunPasses(llvm::wrap(&module), pipeline.c_str(),
                                    reinterpret_cast<LLVMTargetMachineRef>(&machine), options)));
    LLVMDisposePassBuilderOptions(options);
}

// The `i64 ()` that a lookup has found.
template <class Symbol>
auto function_at(const Symbol &symbol) {
#if LLVM_VERSION_MAJOR >= 15
    return symbol.template toPtr<int64_t (*)()>();
#else
    return llvm::jitTargetAddressToFunction<int64_t (*)()>(symbol.getAddress());
#endif
}

// It has debug information, and no flag "Debug Info Version".
inline const char *const UNVERSIONED_DEBUG_INFO = R"(
define i64 @run() !dbg !2 { ret i64 7, !dbg !4 }
!llvm.dbg.cu = !{!0}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "the-source.c", directory: "/")
!2 = distinct !DISubprogram(name: "run", file: !1, type: !3, spFlags: DISPFlagDefinition, unit: !0)
!3 = !DISubroutineType(types: !{})
!4 = !DILocation(line: 3, scope: !2)
)";

inline llvm::orc::ThreadSafeModule module_with_unversioned_debug_info() {
    // The parser needs the flag, so it is taken out afterwards.
    auto module =
        module_of(std::string(UNVERSIONED_DEBUG_INFO) +
                  "!llvm.module.flags = !{!5}\n!5 = !{i32 2, !\"Debug Info Version\", i32 3}");
    module.withModuleDo([](llvm::Module &it) { it.getModuleFlagsMetadata()->clearOperands(); });
    return module;
}

// A JIT that keeps its latest object and its errors. With no `options` it compiles in process.
class Jit {
   public:
    Jit(llvm::orc::JITTargetMachineBuilder target, const std::string &pipeline,
        const isojit::orc::Options *options)
        : machine_(must(target.createTargetMachine())) {
        llvm::orc::LLJITBuilder builder;
        builder.setJITTargetMachineBuilder(target);
        if (options) {
            auto own = *options;
            own.pipeline = pipeline;
            isojit::orc::isolate(builder, own);
        }
        jit = must(builder.create());
        if (!options) {
            jit->getIRTransformLayer().setTransform(
                [this, pipeline](llvm::orc::ThreadSafeModule module, auto &) {
                    module.withModuleDo(
                        [&](llvm::Module &it) { optimise_here(it, *machine_, pipeline); });
                    return module;
                });
        }
        jit->getObjTransformLayer().setTransform([this](std::unique_ptr<llvm::MemoryBuffer> made) {
            const std::lock_guard<std::mutex> held(lock_);
            object = made->getBuffer().str();
            return made;
        });
        jit->getExecutionSession().setErrorReporter([this](llvm::Error error) {
            const std::lock_guard<std::mutex> held(lock_);
            llvm::handleAllErrors(
                std::move(error), [&](const isojit::orc::CompileFailure &it) { failure = it; },
                [](const llvm::ErrorInfoBase &) {});
        });
    }

    using Function = int64_t (*)();

    // Null if it fails.
    Function compile(llvm::orc::ThreadSafeModule module, llvm::StringRef name = "run") {
        auto &library = llvm::cantFail(jit->createJITDylib(std::to_string(libraries_++)));
        must(jit->addIRModule(library, std::move(module)));
        auto symbol = jit->lookup(library, name);
        if (!symbol) return llvm::consumeError(symbol.takeError()), nullptr;
        return function_at(*symbol);
    }

    std::string object;
    isojit::orc::CompileFailure failure;

   private:
    std::unique_ptr<llvm::TargetMachine> machine_;
    std::mutex lock_;
    std::atomic<int> libraries_{0};

   public:
    // Last, so that its threads end first.
    std::unique_ptr<llvm::orc::LLJIT> jit;
};
