// A host that has LLVM modules compiled in an isolate, links each object, and calls its `int
// run(void)`. Only the linker of LLVM runs in this process.
//
// A module that fails leaves a bundle in ./bundles, with its graphs before and after optimisation.
//
// Usage: host COMPILER MODULE...
#include <isojit.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(isojit_status status) {
    if (status != ISOJIT_OK) {
        fprintf(stderr, "%s\n", isojit_error_message(NULL));
        exit(2);
    }
}

static void check_llvm(LLVMErrorRef error) {
    if (error) {
        fprintf(stderr, "%s\n", LLVMGetErrorMessage(error));
        exit(2);
    }
}

static void print(void *file, const char *text, size_t length) { fwrite(text, 1, length, file); }

static int link_and_run(const isojit_code *code) {
    LLVMOrcLLJITRef linker;
    LLVMOrcExecutorAddress address;
    check_llvm(LLVMOrcCreateLLJIT(&linker, NULL));
    LLVMMemoryBufferRef object =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(code->bytes, code->length, "object");
    check_llvm(LLVMOrcLLJITAddObjectFile(linker, LLVMOrcLLJITGetMainJITDylib(linker), object));
    check_llvm(LLVMOrcLLJITLookup(linker, &address, "run"));
    int result = ((int (*)(void))address)();
    check_llvm(LLVMOrcDisposeLLJIT(linker));
    return result;
}

static int compile_and_run(isojit_client *client, const char *path) {
    LLVMMemoryBufferRef source;
    char *message;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &source, &message)) {
        fprintf(stderr, "%s: %s\n", path, message);
        exit(2);
    }
    isojit_task *task;
    isojit_ticket *ticket;
    isojit_code code = {.struct_size = sizeof code};
    check(isojit_task_new(path, strlen(path), LLVMGetBufferStart(source), LLVMGetBufferSize(source),
                          &task));
    check(isojit_task_tier(task, 2));
    check(isojit_client_submit(client, task, &ticket));
    isojit_status status = isojit_ticket_wait(ticket, ISOJIT_UNLIMITED, &code);
    if (status == ISOJIT_OK) {
        printf("%s: run() returned %d\n", path, link_and_run(&code));
    } else {
        printf("%s: %s\n", path, isojit_error_message(NULL));
    }
    isojit_ticket_free(ticket);
    isojit_task_free(task);
    LLVMDisposeMemoryBuffer(source);
    return status != ISOJIT_OK;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: host COMPILER MODULE...\n", stderr);
        return 2;
    }
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();

    isojit_isolate *isolate;
    isojit_builder *builder;
    isojit_statistics *statistics;
    isojit_client *client;
    check(isojit_isolate_command(argv[1], strlen(argv[1]), &isolate));
    check(isojit_builder_new(isolate, &builder));
    check(isojit_builder_setup(builder, ISOJIT_LITERAL(LLVM_HOST_TRIPLE)));
    check(isojit_builder_diagnostics(builder, ISOJIT_LITERAL("bundles")));
    check(isojit_builder_trace(builder, 2));
    check(isojit_statistics_new(1, &statistics));
    check(isojit_builder_statistics(builder, statistics));
    check(isojit_client_start(builder, &client));

    int failed = 0;
    for (int i = 2; i < argc; i++) failed |= compile_and_run(client, argv[i]);
    check(isojit_statistics_print(statistics, print, stdout));

    isojit_client_free(client);
    isojit_statistics_free(statistics);
    isojit_builder_free(builder);
    isojit_isolate_free(isolate);
    return failed;
}
