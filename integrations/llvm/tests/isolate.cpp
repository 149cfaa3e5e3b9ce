// `isojit-llvm` through a plain client, with requests written by hand.

#include <isojit/llvm.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/FileSystem.h>

#include <filesystem>
#include <fstream>
#include <isojit.hpp>
#include <set>
#include <sstream>

#include "support.hpp"

using isojit::Compilation;
using isojit::Task;

namespace {

const char *program;
const std::string SEVEN = "define i64 @run() { ret i64 7 }\n";

isojit::Builder confined() {
    isojit::Builder builder(isojit::Isolate::command(program));
    builder.sandbox(ISOJIT_SANDBOX_REQUIRED);
    return builder;
}

std::string outcome(const isojit::Client &client, const std::string &request) {
    try {
        return client.submit(Task("m", request)).wait();
    } catch (const isojit::Error &error) {
        return error.what();
    }
}

std::string with(const std::string &fields, const std::string &module = SEVEN) {
    return R"({"isojit-llvm":1,)" + fields + "}\n" + module;
}

void text_is_read_as_people_save_it_and_for_any_target() {
    const auto client = confined().start();
    const std::string plain = outcome(client, SEVEN);
    HAS(plain, "ELF");
    CHECK(outcome(client, "\xef\xbb\xbf\r\n\r\ndefine i64 @run() {\r\n ret i64 7\r\n}\r\n") ==
          plain);
    CHECK(outcome(client, "\xef\xbb\xbf\r\n{\"isojit-llvm\":1}\r\n" + SEVEN) == plain);
    // More than the isolate keeps machines for.
    for (int round = 0; round < 12; round++) {
        const std::string foreign = outcome(
            client, with(R"("triple":"riscv64-unknown-linux-gnu")" + std::string(round, ' ')));
        CHECK(must(llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(foreign, "")))
                  ->getArch() == llvm::Triple::riscv64);
    }
    // With the default layout, the second field would be at 4.
    const std::string offset =
        "define i64 @run() { ret i64 ptrtoint (i64* getelementptr ({i32, i64}, {i32, i64}* null, "
        "i32 0, i32 1) to i64) }";
    CHECK(outcome(client, offset) == outcome(client, "define i64 @run() { ret i64 8 }"));
}

void what_is_wrong_is_named_and_costs_no_isolate() {
    const auto client = confined().start();
    const std::pair<std::string, const char *> cases[] = {
        {"define oops", "m:1:8: expected type"},
        {"BC\xc0\xde cut short", "error: "},
        {"define i64 @f() {\n%a = add i64 %b, 1\n%b = add i64 1, 1\nret i64 %a }",
         "does not dominate"},
        {"target datalayout = \"E\"\n" + SEVEN, "data layout is E"},
        {"define void @f() { call void asm sideeffect \"no_such\", \"\"()\n ret void }", "no_such"},
        {"module asm \".incbin \\22/etc/passwd\\22\"", "/etc/passwd"},
        {with(R"("pipeline":"no-such-pass")"), "no-such-pass"},
        {with(R"("triple":"vax")"), "has the triple vax"},
        {with(R"("level":9)"), "from 0 to 3"},
        {with(R"("cpu":1)"), "wrong type for cpu"},
        {with(R"("library-calls":1)"), "wrong type for library-calls"},
        {with(R"("code-model":"huge")"), "tiny, small"},
        {with(R"("options":{"Turbo":1})"), "sets Turbo"},
        {with(R"("turbo":1)"), "unknown key turbo"},
        {with(R"("cpu":)" + std::string(100000, '[')), "too long"},
        {"{\"isojit-llvm\":2}\n", "not of format 1"},
        {"{oops\n", "is not JSON"},
    };
    for (const auto &[request, cause] : cases) {
        const std::string message = outcome(client, request);
        HAS(message, cause);
    }
    CHECK(client.stats().isolates_started == 1);
    const std::string fatal = outcome(
        client,
        "declare i64 @llvm.read_register.i64(metadata)\n!0 = !{!\"none\"}\n"
        "define i64 @f() { %v = call i64 @llvm.read_register.i64(metadata !0)\n ret i64 %v }");
    CHECK(llvm::StringRef(fatal).contains_insensitive("invalid register"));
    const std::string next = outcome(client, SEVEN);
    HAS(next, "ELF");
}

void debug_information_needs_no_version() {
    const auto client = confined().start();
    const std::string from_text = outcome(client, UNVERSIONED_DEBUG_INFO);
    HAS(from_text, "the-source.c");

    const auto machine =
        must(must(llvm::orc::JITTargetMachineBuilder::detectHost()).createTargetMachine());
    module_with_unversioned_debug_info().withModuleDo([&](llvm::Module &module) {
        const std::unique_ptr<llvm::MemoryBuffer> request(llvm::unwrap(isojit_llvm_request(
            llvm::wrap(&module), reinterpret_cast<LLVMTargetMachineRef>(machine.get()), nullptr)));
        const std::string from_bitcode = outcome(client, request->getBuffer().str());
        HAS(from_bitcode, "the-source.c");
    });
}

// Only newer versions have a pass that aborts.
void a_crash_has_the_names_of_llvms_functions() {
    if (LLVM_VERSION_MAJOR < 19) return;
    const auto client = confined().start();
    const auto ticket = client.submit(Task("m", with(R"("pipeline":"trigger-crash-module")")));
    CHECK(isojit_ticket_wait(ticket.get(), ISOJIT_UNLIMITED, nullptr) == ISOJIT_ERROR_FAILED);
    const std::string trace(ticket.summary().trace, ticket.summary().trace_length);
    HAS(trace, "llvm::PassManager<llvm::Module");
    HAS(trace, "isojit::llvm_isolate::run_pipeline(");
}

void events_have_phases_counts_and_figures() {
    std::set<std::string> phases;
    std::vector<std::string> seen;
    auto listener = [&](Compilation compilation, const isojit_event &event) {
        if (event.kind == ISOJIT_EVENT_PHASE)
            return void(phases.emplace(event.phase, event.phase_length));
        const auto types = compilation.node_types(event, ISOJIT_NAME_FORM_QUALIFIED);
        CHECK(types.size() == event.node_count);
        seen.push_back(llvm::join(std::vector<std::string>(types.begin(), types.end()), " "));
        if (!event.result) return;
        CHECK(event.result->target_code_size > 0 && event.result->target_code_size < 64 &&
              event.result->data_patches_count > 0);
        CHECK(event.result->infopoints_count == 1 &&
              compilation.infopoints(*event.result).at(0) == "call");
    };
    const auto client =
        confined()
            .listener(listener, 1U << ISOJIT_EVENT_PHASE | 1U << ISOJIT_EVENT_TIER_FINISHED |
                                    1U << ISOJIT_EVENT_SUCCESS)
            .start();
    client
        .submit(Task("m",
                     "declare void @g(i64)\ndefine i64 @f() { %a = add i64 1, 2\n call void @g(i64 "
                     "%a)\n ret i64 %a }"))
        .wait();
    CHECK(seen == std::vector<std::string>(
                      {"llvm.add llvm.call llvm.ret", "llvm.call llvm.ret", "llvm.call llvm.ret"}));
    for (const char *phase : {"parse", "verify", "InstCombinePass", "codegen"})
        CHECK(phases.count(phase));
}

void a_cancel_ends_the_pipeline_and_keeps_the_isolate() {
    const auto client = confined()
                            .set(ISOJIT_OPTION_GRACE, ISOJIT_UNLIMITED)
                            .set(ISOJIT_OPTION_MANUAL_DISPATCH, 1)
                            .start();
    std::optional<isojit::Ticket> ticket;
    bool has_reached_codegen = false;
    auto listener = [&](Compilation, const isojit_event &event) {
        const std::string_view phase(event.phase, event.phase_length);
        has_reached_codegen |= phase == "codegen";
        if (phase == "InstCombinePass") ticket->cancel();
    };
    // Its passes are far more than the ring has room for, so it cannot get far ahead of the
    // listener.
    ticket = client.submit(
        Task("m", generated(1, 400, 10)).listener(listener, 1U << ISOJIT_EVENT_PHASE));
    CHECK(isojit_ticket_wait(ticket->get(), ISOJIT_UNLIMITED, nullptr) == ISOJIT_ERROR_CANCELLED &&
          !has_reached_codegen);
    client.submit(Task("m", SEVEN)).wait();
    CHECK(client.stats().isolates_started == 1);
}

void a_bundle_has_the_input_and_a_graph_for_each_pass_that_changed_something() {
    llvm::SmallString<128> folder;
    CHECK(!llvm::sys::fs::createUniqueDirectory("isojit-llvm", folder));
    std::vector<std::string> messages;
    const auto client =
        confined()
            .diagnostics(folder.str())
            .log([&](isojit_log_level, std::string_view it) { messages.emplace_back(it); })
            .start();
    const auto ticket = client.submit(Task("m", generated(2, 2, 10) + "module asm \"no_such\""));
    CHECK(isojit_ticket_wait(ticket.get(), ISOJIT_UNLIMITED, nullptr) == ISOJIT_ERROR_FAILED);
    client.shutdown();
    std::stringstream all;
    for (const auto &file : std::filesystem::directory_iterator(
             std::string(ticket.summary().bundle, ticket.summary().bundle_length))) {
        all << file.path().filename() << std::ifstream(file.path()).rdbuf() << std::endl;
        all.clear();
    }
    const std::string text = all.str();
    for (const char *part : {"-input.ll", "-optimised.ll", "before optimisation",
                             "after InstCombinePass", "after optimisation", "%next = add"})
        CHECK(text.find(part) != std::string::npos);
    for (const std::string &message : messages) CHECK(message.find("graph") == std::string::npos);
    std::filesystem::remove_all(folder.str().str());
}

} // namespace

int main(int argc, char **argv) try {
    CHECK(argc == 2);
    initialise_llvm();
    program = argv[1];
    text_is_read_as_people_save_it_and_for_any_target();
    what_is_wrong_is_named_and_costs_no_isolate();
    debug_information_needs_no_version();
    a_crash_has_the_names_of_llvms_functions();
    events_have_phases_counts_and_figures();
    a_cancel_ends_the_pipeline_and_keeps_the_isolate();
    a_bundle_has_the_input_and_a_graph_for_each_pass_that_changed_something();
} catch (const std::exception &error) {
    llvm::errs() << error.what() << "\n";
    return 1;
}
