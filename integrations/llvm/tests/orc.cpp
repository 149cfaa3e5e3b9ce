// An LLJIT with isolates, against one without. Further arguments are modules to compare too.

#include <llvm-c/Core.h>
#include <llvm/Support/FileSystem.h>

#include <condition_variable>
#include <isojit.hpp>
#include <thread>

#include "../src/versions.hpp"
#include "support.hpp"

using isojit::orc::Options;
using llvm::orc::JITTargetMachineBuilder;

namespace {

Options base;
const char *const SEVEN = "define i64 @run() { ret i64 7 }";

JITTargetMachineBuilder here() { return must(JITTargetMachineBuilder::detectHost()); }

void objects_are_identical(const std::vector<std::string> &files) {
    std::vector<JITTargetMachineBuilder> targets(6, here());
    targets[1].setCodeGenOptLevel(static_cast<isojit::versions::CodeGenLevel>(0));
    targets[2] = JITTargetMachineBuilder(here().getTargetTriple());
    targets[3].getOptions().FunctionSections = targets[3].getOptions().EmitStackSizeSection = true;
    targets[4].getOptions().AllowFPOpFusion = llvm::FPOpFusion::Fast;
    targets[5]
        .setCodeGenOptLevel(static_cast<isojit::versions::CodeGenLevel>(3))
        .setCodeModel(llvm::CodeModel::Medium)
        .setRelocationModel(llvm::Reloc::PIC_);
    std::vector<std::string> distinct;
    for (const auto &target : targets) {
        for (const char *pipeline : {"default<O2>", "", "default<O3>"}) {
            Jit inside(target, pipeline, nullptr), outside(target, pipeline, &base);
            for (unsigned seed = 0; seed < 4; seed++) {
                const std::string text = generated(seed, 3, 30);
                CHECK(inside.compile(module_of(text))() == outside.compile(module_of(text))());
                CHECK(inside.object == outside.object);
            }
            if (*pipeline == 0 && !llvm::is_contained(distinct, outside.object))
                distinct.push_back(outside.object);
        }
    }
    // So the settings have mattered. Fused arithmetic needs a CPU that has it.
    CHECK(distinct.size() >= 4);
    Jit inside(here(), "default<O2>", nullptr), outside(here(), "default<O2>", &base);
    for (const std::string &file : files) {
        const auto buffer = must(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(file)));
        inside.object.clear();
        for (Jit *jit : {&inside, &outside}) jit->compile(module_of(buffer->getBuffer()));
        CHECK(!inside.object.empty() && inside.object == outside.object);
    }
}

void a_failure_is_an_error_and_the_jit_goes_on() {
    llvm::SmallString<128> folder;
    CHECK(!llvm::sys::fs::createUniqueDirectory("isojit-llvm", folder));
    Options options = base;
    options.configure = [&](isojit_builder *builder) {
        isojit::check(isojit_builder_sandbox(builder, ISOJIT_SANDBOX_REQUIRED));
        isojit::check(isojit_builder_diagnostics(builder, folder.data(), folder.size()));
        return isojit_builder_crash_at(builder, ISOJIT_LITERAL("doomed"), ISOJIT_FAULT_SEGV, 0);
    };
    Jit jit(here(), "default<O2>", &options);
    CHECK(!jit.compile(module_of(SEVEN, "doomed")) && jit.failure.kind == ISOJIT_FAILURE_CRASHED);
    HAS(jit.failure.message(),
        "doomed did not compile: crashed: the isolate was killed by SIGSEGV");
    CHECK(llvm::sys::fs::exists(jit.failure.bundle + "/attachment-2-input.ll"));
    // Writing bitcode in the usual way would assemble this in the host.
    CHECK(
        !jit.compile(module_of(std::string("target triple = \"") + here().getTargetTriple().str() +
                               "\"\nmodule asm \"no_such_instruction\"\n" + SEVEN)));
    HAS(jit.failure.reason, "no_such_instruction");
    CHECK(jit.compile(module_of(SEVEN))() == 7);
    CHECK(!llvm::sys::fs::remove_directories(folder));

    options = {};
    options.program = "no-such-program";
    auto missing = isojit::orc::isolate(llvm::orc::LLLazyJITBuilder(), options).create();
    CHECK(!missing);
    const std::string message = llvm::toString(missing.takeError());
    HAS(message, "cannot start the isolate \"no-such-program\"");
}

void warnings_reach_the_context_and_promised_symbols_stay() {
    Jit jit(here(), "default<O2>", &base);
    auto module = module_of(
        "define linkonce_odr i64 @run() { call void asm sideeffect \".warning\", \"\"()\n ret i64 "
        "7 }");
    int warnings = 0;
    module.withModuleDo([&](llvm::Module &it) {
        auto count = [](LLVMDiagnosticInfoRef info, void *counter) {
            *static_cast<int *>(counter) += LLVMGetDiagInfoSeverity(info) == LLVMDSWarning;
        };
        LLVMContextSetDiagnosticHandler(llvm::wrap(&it.getContext()), count, &warnings);
    });
    CHECK(jit.compile(std::move(module))() == 7 && warnings == 1);
}

// Each of two compilations is held at its start until the other has started too.
void modules_compile_at_once(Options options) {
    static struct {
        std::mutex lock;
        std::condition_variable changed;
        int started;
    } meeting;
    meeting.started = 0;
    options.isolates = 2;
    options.configure = [](isojit_builder *builder) {
        auto listener = isojit::blank<isojit_listener>();
        listener.events = 1U << ISOJIT_EVENT_TIER_FINISHED;
        listener.on_event = [](void *, isojit_compilation compilation, const isojit_event *event) {
            if (isojit::Compilation(compilation).name() != "meets" ||
                event->stage != ISOJIT_STAGE_FRONTEND)
                return;
            std::unique_lock<std::mutex> held(meeting.lock);
            meeting.started++;
            meeting.changed.notify_all();
            CHECK(meeting.changed.wait_for(held, std::chrono::seconds(120),
                                           [] { return meeting.started == 2; }));
        };
        return isojit_builder_listener(builder, &listener);
    };
    Jit jit(here(), "default<O2>", &options);
    auto work = [&] { CHECK(jit.compile(module_of(SEVEN, "meets"))() == 7); };
    std::thread other(work);
    work();
    other.join();
    CHECK(meeting.started == 2);
}

void a_cache_spares_the_isolate_unless_the_target_differs() {
    llvm::SmallString<128> folder;
    CHECK(!llvm::sys::fs::createUniqueDirectory("isojit-cache", folder));
    static uint64_t cached;
    Options options = base;
    options.cache = (folder + "/cache").str();
    options.configure = [](isojit_builder *builder) {
        auto listener = isojit::blank<isojit_listener>();
        listener.on_event = [](void *, isojit_compilation compilation, const isojit_event *) {
            auto info = isojit::blank<isojit_compilation_info>();
            CHECK(isojit_compilation_describe(compilation, &info) == ISOJIT_OK);
            cached = info.cached;
        };
        return isojit_builder_listener(builder, &listener);
    };
    const auto object = [&](const llvm::orc::JITTargetMachineBuilder &target, const char *passes) {
        Jit jit(target, passes, &options);
        CHECK(jit.compile(module_of(generated(1, 3, 10))));
        return jit.object;
    };
    const std::string first = object(here(), "default<O2>");
    CHECK(!cached && object(here(), "default<O2>") == first && cached);
    CHECK(!object(here(), "default<O1>").empty() && !cached);
    // Not "generic": that is what LLVM calls the host's CPU too, if it is newer than LLVM.
    CHECK(!object(here().setCPU(""), "default<O2>").empty() && !cached);
    CHECK(!llvm::sys::fs::remove_directories(folder));
}

} // namespace

int main(int argc, char **argv) try {
    CHECK(argc >= 2);
    initialise_llvm();
    base.program = argv[1];
    // Workers that have that program, as in .ci/cluster.
    if (const char *url = getenv("ISOJIT_CLUSTER")) {
        base.program = "isojitd";
        base.arguments = {"relay", url};
    }
    objects_are_identical({argv + 2, argv + argc});
    a_failure_is_an_error_and_the_jit_goes_on();
    warnings_reach_the_context_and_promised_symbols_stay();
    modules_compile_at_once(base);
    if (!base.arguments.empty()) return 0;
    a_cache_spares_the_isolate_unless_the_target_differs();

    Options pooled;
    llvm::SmallString<128> socket;
    llvm::sys::fs::createUniquePath("isojit-%%%%%%%%", socket, true);
    pooled.pool = socket.str();
    const auto pool = isojit::PoolBuilder(pooled.pool, isojit::Isolate::command(base.program))
                          .set(ISOJIT_POOL_OPTION_ISOLATES, 2)
                          .set(ISOJIT_POOL_OPTION_STALL_LIMIT, ISOJIT_UNLIMITED)
                          .sandbox(ISOJIT_SANDBOX_REQUIRED)
                          .start();
    modules_compile_at_once(pooled);
} catch (const std::exception &error) {
    llvm::errs() << error.what() << "\n";
    return 1;
}
