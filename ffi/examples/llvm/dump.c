#include "dump.h"

#include <stdlib.h>
#include <string.h>

#include "ir.h"

// A function's instructions and blocks are numbered in order, and looked up by address.
typedef struct {
    uintptr_t address;
    uint32_t id;
} Entry;

typedef struct {
    Entry *entries;
    size_t count;
} Numbering;

static int by_address(const void *a, const void *b) {
    uintptr_t left = ((const Entry *)a)->address, right = ((const Entry *)b)->address;
    return (left > right) - (left < right);
}

static const Entry *find(Numbering numbering, const void *thing) {
    Entry key = {(uintptr_t)thing, 0};
    return bsearch(&key, numbering.entries, numbering.count, sizeof key, by_address);
}

#define EACH_BLOCK(block, function)                                           \
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); (block); \
         (block) = LLVMGetNextBasicBlock(block))
#define EACH_INSTRUCTION(i, block) \
    for (LLVMValueRef i = LLVMGetFirstInstruction(block); (i); (i) = LLVMGetNextInstruction(i))

static Numbering number(LLVMValueRef function) {
    size_t total = 1;
    uint32_t blocks = 0, instructions = 0;
    EACH_BLOCK(block, function) EACH_INSTRUCTION(i, block) total += 2; // no block is empty
    Numbering numbering = {calloc(total, sizeof(Entry)), 0};
    if (!numbering.entries) abort();
    EACH_BLOCK(block, function) {
        numbering.entries[numbering.count++] = (Entry){(uintptr_t)block, blocks++};
        EACH_INSTRUCTION(i, block)
        numbering.entries[numbering.count++] = (Entry){(uintptr_t)i, instructions++};
    }
    qsort(numbering.entries, numbering.count, sizeof(Entry), by_address);
    return numbering;
}

static uint32_t class_of(isojit_dump dump, LLVMValueRef instruction) {
    static const isojit_member ports[] = {
        {ISOJIT_LITERAL("operands"), ISOJIT_LITERAL("Value"), ISOJIT_MEMBER_INPUT_LIST, 0},
        {ISOJIT_LITERAL("targets"), NULL, 0, ISOJIT_MEMBER_SUCCESSOR_LIST, 0}};
    const char *name = opcode_name(instruction);
    isojit_node_class node_class = {sizeof node_class,
                                    ISOJIT_CATEGORY_FLOATING,
                                    name,
                                    strlen(name),
                                    name,
                                    strlen(name),
                                    ports,
                                    2};
    if (LLVMIsAPHINode(instruction)) node_class.category = ISOJIT_CATEGORY_PHI;
    if (LLVMIsATerminatorInst(instruction)) node_class.category = ISOJIT_CATEGORY_END;
    uint32_t added = 0;
    isojit_dump_class(dump, &node_class, &added);
    return added + 1;
}

static void add_node(isojit_dump dump, Numbering numbering, LLVMValueRef i, uint32_t block,
                     uint32_t classes[256]) {
    uint32_t *known = &classes[LLVMGetInstructionOpcode(i) % 256];
    if (!*known) *known = class_of(dump, i);
    isojit_dump_node(dump, find(numbering, i)->id, *known - 1, (int32_t)block, -1);
    char *text = LLVMPrintValueToString(i), *label = text + strspn(text, " ");
    isojit_dump_property(dump, &(isojit_property){ISOJIT_LITERAL("label"), ISOJIT_PROPERTY_TEXT, 0,
                                                  label, strlen(label), 0, 0});
    LLVMDisposeMessage(text);
    for (int n = 0; n < LLVMGetNumOperands(i); n++) {
        LLVMValueRef operand = LLVMIsAInstruction(LLVMGetOperand(i, (unsigned)n));
        if (operand)
            isojit_dump_edge(dump, ISOJIT_LITERAL("operands"), find(numbering, operand)->id);
    }
}

static void build(void *function, isojit_dump dump) {
    Numbering numbering = number(function);
    uint32_t classes[256] = {0}; // by opcode, plus one
    EACH_BLOCK(block, function) {
        LLVMValueRef last = LLVMGetBasicBlockTerminator(block);
        uint32_t id = find(numbering, block)->id,
                 first = find(numbering, LLVMGetFirstInstruction(block))->id;
        uint32_t nodes = find(numbering, last)->id + 1 - first,
                 successors = LLVMGetNumSuccessors(last);
        uint32_t *ids = calloc(nodes + successors, sizeof *ids);
        if (!ids) abort();
        EACH_INSTRUCTION(i, block) add_node(dump, numbering, i, id, classes);
        for (uint32_t n = 0; n < nodes; n++) ids[n] = first + n;
        for (uint32_t n = 0; n < successors; n++) {
            LLVMBasicBlockRef target = LLVMGetSuccessor(last, n);
            ids[nodes + n] = find(numbering, target)->id;
            isojit_dump_edge(dump, ISOJIT_LITERAL("targets"),
                             find(numbering, LLVMGetFirstInstruction(target))->id);
        }
        isojit_dump_block(dump, id, ids, nodes, ids + nodes, successors);
        free(ids);
    }
    free(numbering.entries);
}

static void print_module(void *module, isojit_reply reply) {
    char *text = LLVMPrintModuleToString(module);
    isojit_reply_append(reply, text, strlen(text));
    LLVMDisposeMessage(text);
}

void dump_module(isojit_job job, LLVMModuleRef module, const char *title, const char *file) {
    isojit_job_attach(job, file, strlen(file), print_module, module);
    for (LLVMValueRef f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f)) {
        size_t length;
        const char *name = LLVMGetValueName2(f, &length);
        if (LLVMIsDeclaration(f)) continue;
        isojit_job_open_scope(job, name, length, NULL);
        isojit_job_dump(job, title, strlen(title), build, f);
        isojit_job_close_scope(job);
    }
}
