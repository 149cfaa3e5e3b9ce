// A C compiler that tries every call of its side, rightly and wrongly. The request picks the
// ending.
#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

static isojit_job stale_job, current_job;
static isojit_supply stale_supply;

static isojit_status node_types(void *data, isojit_name_form form, isojit_supply supply) {
    const void *answer;
    size_t length;
    CHECK(isojit_job_check_cancelled(current_job) == ISOJIT_ERROR_IN_CALLBACK);
    INVALID(isojit_supply_push(supply, NULL, 1));
    INVALID(isojit_supply_query(supply, 0, NULL, 0, NULL, &length));
    OK(isojit_supply_push(supply, TEXT(form == ISOJIT_NAME_FORM_SIMPLE ? "Add" : "c.Add")));
    stale_supply = supply;
    isojit_status status = isojit_supply_query(supply, 7, TEXT((char *)data), &answer, &length);
    return status ? status : isojit_supply_push(supply, answer, length);
}

static isojit_status two_strings(void *data, isojit_supply supply) {
    (void)data;
    OK(isojit_supply_push(supply, NULL, 0));
    return isojit_supply_push(supply, "a\0b", 3);
}

static void misuse(isojit_job job, isojit_job_info *info) {
    const void *answer;
    size_t length;
    isojit_compile_error error = {.struct_size = sizeof error, .kind = ISOJIT_FAILURE_ERROR};
    isojit_job bad[] = {{0}, {1}, {job.bits + 1}, stale_job, {stale_supply.bits}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        BAD_HANDLE(isojit_job_describe(bad[i], info));
        BAD_HANDLE(isojit_job_check_cancelled(bad[i]));
        BAD_HANDLE(isojit_job_query(bad[i], 0, NULL, 0, &answer, &length));
        BAD_HANDLE(isojit_job_phase(bad[i], NULL, 0));
        BAD_HANDLE(isojit_job_tier_finished(bad[i], ISOJIT_STAGE_BACKEND, NULL));
        BAD_HANDLE(isojit_job_succeed(bad[i], NULL, 0, NULL, NULL));
        BAD_HANDLE(isojit_job_fail(bad[i], &error));
        BAD_HANDLE(isojit_job_fatal(bad[i], &error));
        BAD_HANDLE(isojit_job_replace_isolate(bad[i]));
    }
    BAD_HANDLE(isojit_supply_push(stale_supply, NULL, 0));
    BAD_HANDLE(isojit_supply_fail(stale_supply, NULL, 0));
    BAD_HANDLE(isojit_supply_query((isojit_supply){job.bits}, 0, NULL, 0, &answer, &length));
    isojit_graph sizeless = {0};
    isojit_result_data figures = {.struct_size = sizeof figures, .present = 1u << 20};
    isojit_code_info unknown = {.struct_size = sizeof unknown, .figures = &figures};
    error.kind = ISOJIT_FAILURE_CRASHED;
    INVALID(isojit_job_describe(job, NULL));
    INVALID(isojit_job_query(job, 0, NULL, 1, &answer, &length));
    INVALID(isojit_job_phase(job, NULL, 1));
    INVALID(isojit_job_tier_finished(job, 99, NULL));
    INVALID(isojit_job_tier_finished(job, ISOJIT_STAGE_FRONTEND, &sizeless));
    INVALID(isojit_job_succeed(job, NULL, 1, NULL, NULL));
    INVALID(isojit_job_succeed(job, NULL, 0, NULL, &unknown));
    INVALID(isojit_job_fail(job, &error));
    INVALID(isojit_job_fatal(job, NULL));
}

static void compile(void *setup, isojit_job job) {
    isojit_job_info info = {.struct_size = sizeof info};
    misuse(current_job = job, &info);
    stale_job = job;
    OK(isojit_job_describe(job, &info));
    isojit_graph graph = {sizeof graph, 0, 2, "from a supplier", node_types};
    if (isojit_job_phase(job, ISOJIT_LITERAL("parse"))) return;
    if (isojit_job_tier_finished(job, ISOJIT_STAGE_FRONTEND, &graph)) return;

    const void *code = setup;
    size_t length = strlen(setup);
    isojit_compile_error error = {
        sizeof error, ISOJIT_FAILURE_ERROR, ISOJIT_LITERAL("on purpose"), 1, 0, NULL, two_strings};
#define ASKED(word) equals(info.request, info.request_length, word)
    if (ASKED("nothing")) return;
    if (ASKED("file")) {
        int file = memfd_create("code", MFD_ALLOW_SEALING);
        CHECK(file >= 0 && write(file, "in a file", 9) == 9);
        INVALID(isojit_job_succeed_with_file(job, -1, NULL, NULL));
        OK(isojit_job_succeed_with_file(job, file, NULL, NULL));
        CHECK(write(file, "more", 4) < 0 && close(file) == 0);
        return;
    }
    if (ASKED("fatal")) isojit_job_fatal(job, &error);
    if (ASKED("replace")) OK(isojit_job_replace_isolate(job));
    if (ASKED("bailout")) error.kind = ISOJIT_FAILURE_BAILOUT;
    if (ASKED("error") || ASKED("bailout")) {
        OK(isojit_job_fail(job, &error));
        return;
    }
    if (info.request_length > 0 && *(const char *)info.request == '?' &&
        isojit_job_query(job, 1, (const char *)info.request + 1, info.request_length - 1, &code,
                         &length)) {
        return;
    }
    isojit_result_data figures = {
        .struct_size = sizeof figures, .present = ISOJIT_HAS_MARKS_COUNT, .marks_count = 5};
    isojit_code_info result = {sizeof result, 0, &figures, NULL, two_strings};
    if (isojit_job_succeed(job, code, length, NULL, &result) == ISOJIT_OK) {
        CHECK(isojit_job_succeed(job, code, length, NULL, NULL) == ISOJIT_ERROR_FAILED);
    }
}

static void *create(void *data, const void *setup, size_t length, isojit_reply reply) {
    (void)data;
    if (!equals(setup, length, "refuse")) return length ? strndup(setup, length) : strdup("");
    OK(isojit_reply_refuse(reply, 1, ISOJIT_LITERAL("no such target")));
    return NULL;
}

isojit_compiler test_compiler(void) {
    return (isojit_compiler){sizeof(isojit_compiler), 0, NULL, NULL, compile, create, free,
                             ISOJIT_LITERAL("c 1")};
}
