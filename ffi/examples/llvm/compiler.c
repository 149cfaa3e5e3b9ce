// LLVM as an isolated compiler: IR in, an optimised object file out.
#include <isojit.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <string.h>

#include "dump.h"
#include "ir.h"

// LLVM's fatal error handler takes no data pointer.
static isojit_job current_job;

static isojit_compile_error error_of(const char *reason) {
    isojit_compile_error error = {.struct_size = sizeof error,
                                  .kind = ISOJIT_FAILURE_ERROR,
                                  .reason = reason,
                                  .reason_length = strlen(reason)};
    return error;
}

static void on_fatal_error(const char *reason) {
    isojit_compile_error error = error_of(reason);
    isojit_job_fatal(current_job, &error);
}

static void fail(isojit_job job, const char *reason) {
    isojit_compile_error error = error_of(reason);
    isojit_job_fail(job, &error);
}

static isojit_status node_types(void *module, isojit_name_form form, isojit_supply supply) {
    for (LLVMValueRef i = first_instruction(module); i; i = next_instruction(i)) {
        char name[64];
        const char *prefix = form == ISOJIT_NAME_FORM_QUALIFIED ? "llvm." : "";
        int length = snprintf(name, sizeof name, "%s%s", prefix, opcode_name(i));
        isojit_supply_push(supply, name, (size_t)length);
    }
    return ISOJIT_OK;
}

static isojit_graph graph_of(LLVMModuleRef module) {
    isojit_graph graph = {.struct_size = sizeof graph, .data = module, .node_types = node_types};
    for (LLVMValueRef i = first_instruction(module); i; i = next_instruction(i)) graph.node_count++;
    return graph;
}

// Each step is false once the job is over, or cancelled.
static int optimise(isojit_job job, LLVMModuleRef module, LLVMTargetMachineRef machine) {
    if (isojit_job_phase(job, ISOJIT_LITERAL("optimise"))) return 0;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, "default<O2>", machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        char *message = LLVMGetErrorMessage(error);
        fail(job, message);
        LLVMDisposeErrorMessage(message);
    }
    if (!error) dump_module(job, module, "after optimisation", "optimised.ll");
    return !error;
}

static void emit(isojit_job job, LLVMModuleRef module, LLVMTargetMachineRef machine) {
    LLVMMemoryBufferRef object;
    char *message;
    if (isojit_job_phase(job, ISOJIT_LITERAL("codegen"))) return;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object)) {
        fail(job, message);
        LLVMDisposeMessage(message);
        return;
    }
    isojit_graph graph = graph_of(module);
    // LLVM's C API tells no frame sizes or infopoints, so those stay absent.
    isojit_result_data figures = {.struct_size = sizeof figures,
                                  .present = ISOJIT_HAS_TARGET_CODE_SIZE,
                                  .target_code_size = text_size(object)};
    isojit_code_info info = {.struct_size = sizeof info, .figures = &figures};
    if (isojit_job_tier_finished(job, ISOJIT_STAGE_BACKEND, &graph) == ISOJIT_OK) {
        isojit_job_succeed(job, LLVMGetBufferStart(object), LLVMGetBufferSize(object), &graph,
                           &info);
    }
    LLVMDisposeMemoryBuffer(object);
}

static void compile(void *machine, isojit_job job) {
    isojit_job_info info = {.struct_size = sizeof info};
    current_job = job;
    if (isojit_job_describe(job, &info) || isojit_job_phase(job, ISOJIT_LITERAL("parse"))) return;
    LLVMContextRef context = LLVMContextCreate();
    LLVMMemoryBufferRef source =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(info.request, info.request_length, "request");
    LLVMModuleRef module;
    char *message = NULL;
    if (LLVMParseIRInContext(context, source, &module, &message) ||
        LLVMVerifyModule(module, LLVMReturnStatusAction, &message)) {
        fail(job, message);
    } else {
        isojit_job_open_scope(job, info.name, info.name_length, NULL);
        dump_module(job, module, "before optimisation", "input.ll");
        isojit_graph graph = graph_of(module);
        if (isojit_job_tier_finished(job, ISOJIT_STAGE_FRONTEND, &graph) == ISOJIT_OK &&
            optimise(job, module, machine)) {
            emit(job, module, machine);
        }
    }
    LLVMDisposeMessage(message);
    LLVMContextDispose(context); // and the module with it
}

// The setup is the target's triple.
static void *create(void *data, const void *setup, size_t length, isojit_reply reply) {
    char triple[128], *message;
    LLVMTargetRef target;
    (void)data;
    snprintf(triple, sizeof triple, "%.*s", (int)length, (const char *)setup);
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMInitializeNativeAsmParser();
    LLVMInstallFatalErrorHandler(on_fatal_error);
    if (LLVMGetTargetFromTriple(triple, &target, &message)) {
        isojit_reply_refuse(reply, 1, message, strlen(message));
        LLVMDisposeMessage(message);
        return NULL;
    }
    return LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                   LLVMCodeModelDefault);
}

static void destroy(void *machine) { LLVMDisposeTargetMachine(machine); }

int main(void) {
    isojit_compiler compiler = {
        .struct_size = sizeof compiler, .compile = compile, .create = create, .destroy = destroy};
    isojit_serve_if_isolate(&compiler);
    fputs("this program is an isolate: the host starts it\n", stderr);
    return 2;
}
