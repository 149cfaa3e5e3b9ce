// Calls of an LLLazyJIT's functions that fail to compile or to link.

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>

#include <csetjmp>
#include <thread>

#include "support.hpp"

using isojit::orc::CompileFailure;
using isojit::orc::Options;
using llvm::orc::LLLazyJIT;
using llvm::orc::LLLazyJITBuilder;

namespace {

Options base;

const char *const MODULE = R"(
declare i32 @llvm.riscv.orc.b.i32(i32)
declare i64 @not_anywhere()
@input = global i32 1
define i64 @odd() {
  %x = load i32, i32* @input
  %r = call i32 @llvm.riscv.orc.b.i32(i32 %x)
  %w = zext i32 %r to i64
  ret i64 %w
}
define i64 @calls_odd() { %r = call i64 @odd()  %s = add i64 %r, 1  ret i64 %s }
define i64 @bad_assembly() { call void asm sideeffect "no_such", ""()  ret i64 0 }
define i64 @unlinked() { %r = call i64 @not_anywhere()  ret i64 %r }
define i64 @seven() { ret i64 7 }
)";

std::unique_ptr<LLLazyJIT> with_module(LLLazyJITBuilder &builder, const char *name = "m") {
    auto jit = must(builder.create());
    must(jit->addLazyIRModule(module_of(MODULE, name)));
    return jit;
}

std::unique_ptr<LLLazyJIT> quiet_jit(const Options &options, const char *name = "m") {
    auto builder = isojit::orc::isolate(LLLazyJITBuilder(), options);
    auto jit = with_module(builder, name);
    jit->getExecutionSession().setErrorReporter(llvm::consumeError);
    return jit;
}

int64_t call(LLLazyJIT &jit, llvm::StringRef name) { return function_at(must(jit.lookup(name)))(); }

Options throwing(unsigned isolates) {
    Options options = base;
    options.isolates = isolates;
    options.on_failed_call = [](const CompileFailure &failure) { throw failure; };
    return options;
}

std::string failure_of(LLLazyJIT &jit, llvm::StringRef name) {
    try {
        return std::to_string(call(jit, name));
    } catch (const CompileFailure &failure) {
        return failure.message();
    }
}

// In a process of its own, which is meant to end.
void call_without_a_handler(const char *name) {
    auto builder = isojit::orc::isolate(LLLazyJITBuilder(), base);
    llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
        llvm::errs() << "fatal: " << reason << "\n";
        std::_Exit(3);
    });
    call(*with_module(builder), name);
}

void by_default_a_fatal_error_names_the_function_and_the_cause(const char *self) {
    const std::array<const char *, 3> cases[] = {
        {"calls_odd", "fatal: cannot call odd: m", "llvm.riscv.orc.b"},
        {"unlinked", "fatal: cannot call unlinked: it did not link", "not_anywhere"},
    };
    for (const auto &[name, message, cause] : cases) {
        llvm::SmallString<128> log;
        CHECK(!llvm::sys::fs::createTemporaryFile("isojit-lazy", "log", log));
        const int status = llvm::sys::ExecuteAndWait(self, {self, base.program, name}, {},
                                                     {llvm::StringRef(), log.str(), log.str()});
        const auto output = must(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(log)));
        CHECK(!llvm::sys::fs::remove(log));
        HAS(output->getBuffer(), message);
        HAS(output->getBuffer(), cause);
        CHECK(status == 3);
    }
}

void each_call_gets_its_own_failure(unsigned isolates) {
    const auto first = quiet_jit(throwing(isolates), "first");
    const auto second = quiet_jit(throwing(isolates), "second");
    const auto call_all = [&] {
        for (int round = 0; round < 2; round++) {
            std::string message = failure_of(*first, "calls_odd");
            HAS(message, "cannot call odd: first");
            HAS(message, "llvm.riscv.orc.b");
            message = failure_of(*second, "odd");
            HAS(message, "cannot call odd: second");
            message = failure_of(*first, "bad_assembly");
            HAS(message, "no_such");
            message = failure_of(*first, "unlinked");
            HAS(message, "cannot call unlinked: it did not link");
            CHECK(call(*first, "seven") == 7);
        }
    };
    std::thread other(call_all);
    call_all();
    other.join();
}

void a_call_from_the_error_reporter_does_not_take_the_blame() {
    const auto jit = quiet_jit(throwing(1));
    const auto helper = quiet_jit(throwing(1));
    jit->getExecutionSession().setErrorReporter([&](llvm::Error error) {
        llvm::consumeError(std::move(error));
        CHECK(call(*helper, "seven") == 7);
    });
    const std::string message = failure_of(*jit, "bad_assembly");
    HAS(message, "cannot call bad_assembly");
}

void a_handler_may_longjmp() {
    static std::jmp_buf back;
    Options options = base;
    options.on_failed_call = [](const CompileFailure &failure) {
        CHECK(failure.function == "bad_assembly" && failure.kind == ISOJIT_FAILURE_ERROR);
        std::longjmp(back, 1);
    };
    const auto jit = quiet_jit(options);
    const auto function = function_at(must(jit->lookup("bad_assembly")));
    if (setjmp(back) == 0) {
        function();
        CHECK(false);
    }
    CHECK(call(*jit, "seven") == 7);
}

int64_t minus_one() { return -1; }

void the_hosts_own_address_is_used(bool is_set_first) {
    LLLazyJITBuilder builder;
    if (!is_set_first) isojit::orc::isolate(builder, base);
    builder.setLazyCompileFailureAddr(
        decltype(builder.LazyCompileFailureAddr)(reinterpret_cast<uintptr_t>(minus_one)));
    if (is_set_first) isojit::orc::isolate(builder, base);
    const auto jit = with_module(builder);
    jit->getExecutionSession().setErrorReporter(llvm::consumeError);
    CHECK(call(*jit, "bad_assembly") == -1 && call(*jit, "seven") == 7);
}

} // namespace

int main(int argc, char **argv) try {
    CHECK(argc >= 2);
    initialise_llvm();
    base.program = argv[1];
    if (argc == 3) {
        call_without_a_handler(argv[2]);
        return 0;
    }
    by_default_a_fatal_error_names_the_function_and_the_cause(argv[0]);
    each_call_gets_its_own_failure(1);
    each_call_gets_its_own_failure(2);
    a_call_from_the_error_reporter_does_not_take_the_blame();
    a_handler_may_longjmp();
    the_hosts_own_address_is_used(true);
    the_hosts_own_address_is_used(false);
} catch (const std::exception &error) {
    llvm::errs() << error.what() << "\n";
    return 1;
}
