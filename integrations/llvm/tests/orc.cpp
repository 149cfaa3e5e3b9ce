// An LLJIT with isolates, against one without. Further arguments are modules to compare too.

#include <llvm-c/Core.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/FileSystem.h>

#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <isojit.hpp>
#include <thread>

#include "../src/versions.hpp"
#include "support.hpp"

#if LLVM_VERSION_MAJOR >= 21
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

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
    Options with_library = base;
    with_library.library_calls = true;
    Jit inside(here(), "default<O2>", nullptr), outside(here(), "default<O2>", &with_library);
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

// The symbols that the object of `text` needs.
std::string imports_of(const std::string &text, const char *pipeline, const Options *options) {
    Jit jit(here(), pipeline, options);
    jit.compile(module_of(text));
    const auto object =
        must(llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(jit.object, "")));
    std::string names;
    for (const auto &symbol : object->symbols()) {
        const llvm::StringRef name = must(symbol.getName());
        const bool is_undefined = must(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined;
        if (is_undefined && name != "_GLOBAL_OFFSET_TABLE_") names += name;
    }
    return names;
}

void passes_add_library_calls_only_if_allowed() {
    const std::pair<const char *, const char *> cases[] = {
        {R"(define void @run(i8* %to, i64 %n) {
            entry: br label %loop
            loop:
              %i = phi i64 [0, %entry], [%next, %loop]
              %at = getelementptr inbounds i8, i8* %to, i64 %i
              store i8 0, i8* %at
              %next = add nuw i64 %i, 1
              %more = icmp ult i64 %next, %n
              br i1 %more, label %loop, label %end
            end: ret void })",
         "memset"},
        {R"(@line = constant [4 x i8] c"hi\0A\00"
            declare i32 @printf(i8*, ...)
            define void @run() {
              call i32 (i8*, ...) @printf(i8* getelementptr ([4 x i8], [4 x i8]* @line, i64 0, i64 0))
              ret void })",
         "puts"},
        {R"(declare void @llvm.memmove.p0i8.p0i8.i64(i8*, i8*, i64, i1)
            define void @run(i8* noalias %to, i8* noalias %from, i64 %n) {
              call void @llvm.memmove.p0i8.p0i8.i64(i8* %to, i8* %from, i64 %n, i1 false)
              ret void })",
         "memcpy"},
    };
    Options with_library = base;
    with_library.library_calls = true;
    for (const auto &[text, added] : cases) {
        CHECK(imports_of(text, "default<O2>", &with_library) == added);
        const std::string plain = imports_of(text, "", nullptr);
        const std::string ours = imports_of(text, "default<O2>", &base);
        CHECK(ours.empty() || ours == plain);
    }
}

void a_function_may_have_a_name_of_the_c_librarys() {
    Jit jit(here(), "default<O2>", &base);
    CHECK(jit.compile(
              module_of("define weak i64 @labs(i64 %x) { ret i64 7 }\n"
                        "define i64 @run() { %r = call i64 @labs(i64 -1)\n ret i64 %r }"))() == 7);
}

void debug_information_and_bad_assembly_reach_the_isolate(unsigned isolates) {
    Options options = base;
    options.isolates = isolates;
    Jit jit(here(), "default<O2>", &options);
    CHECK(jit.compile(module_with_unversioned_debug_info())() == 7);
    HAS(jit.object, "the-source.c");
    const std::string triple = "target triple = \"" + here().getTargetTriple().str() + "\"\n";
    CHECK(!jit.compile(module_of(triple + "module asm \"no_such_instruction\"\n" + SEVEN)));
    // A compile thread reports the cause after it has failed the lookup, so let it end.
    jit.jit.reset();
    HAS(jit.failure.reason, "no_such_instruction");
}

struct {
    std::mutex lock;
    std::condition_variable changed;
    int started = 0;
} meeting;

// Each of two compilations is held at its start until the other has started too.
Options with_a_meeting(Options options) {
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
    return options;
}

enum class Control : uint8_t { LLVMS, SET_FIRST, SET_LAST, IN_A_SESSION };

void one_lookup_compiles_modules_at_once(Control control) {
    llvm::orc::LLJITBuilder builder;
    const auto own = [] {
#if LLVM_VERSION_MAJOR >= 19
        auto threads = std::make_unique<llvm::orc::DynamicThreadPoolTaskDispatcher>(std::nullopt);
#else
        auto threads = std::make_unique<llvm::orc::DynamicThreadPoolTaskDispatcher>();
#endif
        return must(llvm::orc::SelfExecutorProcessControl::Create(nullptr, std::move(threads)));
    };
    if (control == Control::SET_FIRST) builder.setExecutorProcessControl(own());
    if (control == Control::IN_A_SESSION)
        builder.setExecutionSession(std::make_unique<llvm::orc::ExecutionSession>(own()));
    isojit::orc::isolate(builder, with_a_meeting(base));
    if (control == Control::SET_LAST) builder.setExecutorProcessControl(own());
    const auto jit = must(builder.create());
    // They share a context, and so its lock.
    auto owned = std::make_unique<llvm::LLVMContext>();
    llvm::LLVMContext &context = *owned;
    const llvm::orc::ThreadSafeContext shared(std::move(owned));
    for (const char *text : {SEVEN, "define void @other() { ret void }"}) {
        llvm::SMDiagnostic problem;
        must(jit->addIRModule(
            {llvm::parseIR(llvm::MemoryBufferRef(text, "meets"), problem, context), shared}));
    }
    must(jit->getExecutionSession().lookup(
        llvm::orc::makeJITDylibSearchOrder(&jit->getMainJITDylib()),
        llvm::orc::SymbolLookupSet({jit->mangleAndIntern("run"), jit->mangleAndIntern("other")})));
    CHECK(meeting.started == 2 && function_at(must(jit->lookup("run")))() == 7);
}

void modules_compile_at_once(const Options &given) {
    const Options options = with_a_meeting(given);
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

void a_cache_notices_a_file_that_the_assembler_includes() {
    const char *const includes_a_file = R"(
        module asm ".section .rodata"
        module asm "payload: .incbin \22payload.txt\22"
        module asm ".byte 0"
        module asm ".text"
        @payload = external hidden constant i8
        define i64 @run() { ret i64 ptrtoint (i8* @payload to i64) })";
    llvm::SmallString<128> folder;
    CHECK(!llvm::sys::fs::createUniqueDirectory("isojit-cache", folder));
    Options options = base;
    options.program = std::filesystem::absolute(base.program);
    options.cache = (folder + "/cache").str();
    const auto before = std::filesystem::current_path();
    std::filesystem::current_path(folder.str().str());
    const auto payload = [&] {
        Jit jit(here(), "default<O2>", &options);
        const Jit::Function run = jit.compile(module_of(includes_a_file));
        CHECK(run);
        return std::string(reinterpret_cast<const char *>(run()));
    };
    for (const char *text : {"first", "other", "first"}) {
        std::ofstream("payload.txt") << text;
        CHECK(payload() == text);
        // The file has not changed, so this may come from the cache.
        CHECK(payload() == text);
    }
    std::filesystem::current_path(before);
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
    passes_add_library_calls_only_if_allowed();
    a_function_may_have_a_name_of_the_c_librarys();
    debug_information_and_bad_assembly_reach_the_isolate(1);
    debug_information_and_bad_assembly_reach_the_isolate(2);
    modules_compile_at_once(base);
    for (const Control control :
         {Control::LLVMS, Control::SET_FIRST, Control::SET_LAST, Control::IN_A_SESSION})
        one_lookup_compiles_modules_at_once(control);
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
    a_cache_notices_a_file_that_the_assembler_includes();
} catch (const std::exception &error) {
    llvm::errs() << error.what() << "\n";
    return 1;
}
