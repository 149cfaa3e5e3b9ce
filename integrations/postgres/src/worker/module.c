#include "module.h"
// The others need that one first.
#include <nodes/bitmapset.h>
#include <utils/fmgrtab.h>

#include "../isolate/protocol.h"

#if LLVM_VERSION_MAJOR >= 15
#define POINTER_TO(type) "ptr"
#define POINTER_TO_BYTES(count) "ptr"
#else
#define POINTER_TO(type) type "*"
#define POINTER_TO_BYTES(count) psprintf("[%d x i8]*", count)
#endif
#define POINTER POINTER_TO("i8")
#define FUNCTION_POINTER POINTER_TO("i64 (i8*)")

// Not this machine's CPU: with more than the server was built for, floats could round differently.
#ifdef __x86_64__
#define CPU "x86-64"
#else
#define CPU "generic"
#endif

static const char *const NAMES[] = {
#define X(name) #name,
    OPERATIONS(X)
#undef X
};

static const char *name_of_callee(int callee) { return fmgr_builtins[callee - 1].funcName; }

static void write_declarations(StringInfo out, const Shape *shape) {
    Bitmapset *operations = NULL;
    Bitmapset *callees = NULL;
    for (int i = 0; i < shape->count; i++) {
        const Instruction *instruction = &shape->instructions[i];
        if (instruction->operation != DO_reserve)
            operations = bms_add_member(operations, instruction->operation);
        if (instruction->callee) callees = bms_add_member(callees, instruction->callee);
    }
    appendStringInfoString(out, "declare void @isojit_step_begin(" POINTER ", " POINTER ", " POINTER
                                ", " POINTER ")\n");
    for (int i = -1; (i = bms_next_member(operations, i)) >= 0;) {
        appendStringInfo(out,
                         "declare i32 @isojit_step_%s(" POINTER ", i32, " POINTER ", " POINTER
                         ", " POINTER ", i32, i32, i32)\n",
                         NAMES[i]);
    }
    // Several built-in functions can be one function in C.
    for (int i = -1; (i = bms_next_member(callees, i)) >= 0;) {
        const char *line = psprintf("declare i64 @%s(" POINTER ")\n", name_of_callee(i));
        if (!strstr(out->data, line)) appendStringInfoString(out, line);
    }
}

static char *local_or_null(const char *prefix, int local, int number) {
    return local ? psprintf("%%%s%d", prefix, number) : "null";
}

static void write_instruction(StringInfo out, const Instruction *instruction, int index) {
    const Place cell = instruction->cell;
    appendStringInfo(out, "at%d:\n", index);
    if (cell.local) {
        appendStringInfo(out,
                         "  %%cell%d = getelementptr inbounds i8, " POINTER " %%local%d, i64 %d\n",
                         index, cell.local, cell.offset);
    }
    const char *callee = instruction->callee
                             ? psprintf("bitcast (" FUNCTION_POINTER " @%s to " POINTER ")",
                                        name_of_callee(instruction->callee))
                             : "null";
    appendStringInfo(out,
                     "  %%way%d = call i32 @isojit_step_%s(" POINTER " %%run, i32 %d, " POINTER
                     " %s, " POINTER " %s, " POINTER " %s, i32 %d, i32 %d, i32 %d)\n",
                     index, NAMES[instruction->operation], instruction->step,
                     local_or_null("cell", cell.local, index),
                     local_or_null("local", instruction->frame, instruction->frame), callee,
                     instruction->numbers[0], instruction->numbers[1], instruction->numbers[2]);
    appendStringInfo(out, "  switch i32 %%way%d, label %%at%d [", index, index + 1);
    for (int way = 0; way < 2; way++) {
        if (instruction->jumps[way])
            appendStringInfo(out, " i32 %d, label %%at%d", way + 1, instruction->jumps[way]);
    }
    appendStringInfoString(out, " ]\n");
}

void write_request(StringInfo out, const Shape *shape) {
    appendStringInfoString(
        out, "{\"isojit-llvm\":1,\"cpu\":\"" CPU "\",\"pipeline\":\"" PIPELINE "\"}\n");
    write_declarations(out, shape);
    appendStringInfoString(
        out, "define i64 @" ENTRY "(" POINTER " %state, " POINTER " %context, " POINTER
             " %is_null) nounwind {\n"
             "  %words = alloca [64 x i64]\n"
             "  %run = bitcast " POINTER_TO("[64 x i64]") " %words to " POINTER "\n");
    int index = 0;
    for (; shape->instructions[index].operation == DO_reserve; index++) {
        const Instruction *local = &shape->instructions[index];
        appendStringInfo(out,
                         "  %%room%d = alloca [%d x i8], align 8\n"
                         "  %%local%d = bitcast %s %%room%d to " POINTER "\n",
                         local->frame, local->numbers[0], local->frame,
                         POINTER_TO_BYTES(local->numbers[0]), local->frame);
    }
    appendStringInfo(out,
                     "  call void @isojit_step_begin(" POINTER " %%run, " POINTER
                     " %%state, " POINTER " %%context, " POINTER " %%is_null)\n  br label %%at%d\n",
                     index);
    for (; index < shape->count; index++)
        write_instruction(out, &shape->instructions[index], index);
    appendStringInfo(out, "at%d:\n  %%first = bitcast " POINTER " %%run to " POINTER_TO("i64") "\n"
"  %%value = load i64, " POINTER_TO("i64") " %%first\n  ret i64 %%value\n}\n", index);
}
