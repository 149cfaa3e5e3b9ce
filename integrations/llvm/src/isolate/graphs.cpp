#include "graphs.hpp"

#include <llvm/IR/CFG.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/ModuleSlotTracker.h>
#include <llvm/Object/ObjectFile.h>

namespace isojit::llvm_isolate {
namespace {

template <class Visit>
void each_instruction(const llvm::Module &module, Visit visit) {
    for (const llvm::Function &function : module)
        llvm::for_each(llvm::instructions(function), visit);
}

// Null unless control can leave the code there.
const char *infopoint(const llvm::Instruction &instruction) {
    const auto *call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    if (!call || call->isInlineAsm()) return nullptr;
    switch (call->getIntrinsicID()) {
        case llvm::Intrinsic::not_intrinsic:
            return "call";
        case llvm::Intrinsic::trap:
        case llvm::Intrinsic::ubsantrap:
            return "trap";
        case llvm::Intrinsic::experimental_gc_statepoint:
        case llvm::Intrinsic::experimental_stackmap:
            return "safepoint";
        default:
            return nullptr;
    }
}

isojit_category category_of(const llvm::Instruction &instruction) {
    if (llvm::isa<llvm::PHINode>(instruction)) return ISOJIT_CATEGORY_PHI;
    if (!instruction.isTerminator())
        return instruction.mayHaveSideEffects() || instruction.mayReadFromMemory()
                   ? ISOJIT_CATEGORY_FIXED
                   : ISOJIT_CATEGORY_FLOATING;
    const unsigned successors = instruction.getNumSuccessors();
    if (successors == 0) return ISOJIT_CATEGORY_CONTROL_SINK;
    return successors == 1 ? ISOJIT_CATEGORY_END : ISOJIT_CATEGORY_CONTROL_SPLIT;
}

void build(const llvm::Function &function, Dump dump) {
    static const std::vector<isojit_member> ports = {
        {ISOJIT_LITERAL("operands"), ISOJIT_LITERAL("Value"), ISOJIT_MEMBER_INPUT_LIST, 0},
        {ISOJIT_LITERAL("targets"), nullptr, 0, ISOJIT_MEMBER_SUCCESSOR_LIST, 0}};
    llvm::DenseMap<const llvm::Value *, uint32_t> numbers;
    uint32_t blocks = 0, nodes = 0;
    for (const llvm::BasicBlock &block : function) {
        numbers[&block] = blocks++;
        for (const llvm::Instruction &instruction : block) numbers[&instruction] = nodes++;
    }
    // Without it, printing each instruction would number the whole function again.
    llvm::ModuleSlotTracker slots(function.getParent(), false);
    slots.incorporateFunction(function);
    llvm::DenseMap<std::pair<unsigned, isojit_category>, uint32_t> classes;
    for (const llvm::BasicBlock &block : function) {
        std::vector<uint32_t> members, successors;
        for (const llvm::Instruction &instruction : block) {
            const std::string name = instruction.getOpcodeName();
            const isojit_category category = category_of(instruction);
            auto [known, is_new] = classes.try_emplace({instruction.getOpcode(), category});
            if (is_new) known->second = dump.add_class(name, "llvm." + name, category, ports);
            members.push_back(numbers[&instruction]);
            dump.node(members.back(), known->second, static_cast<int32_t>(numbers[&block]));
            std::string label;
            llvm::raw_string_ostream out(label);
            instruction.print(out, slots);
            dump.property("label", llvm::StringRef(out.str()).ltrim());
            for (const llvm::Value *operand : instruction.operands()) {
                if (llvm::isa<llvm::Instruction>(operand)) dump.edge("operands", numbers[operand]);
            }
        }
        for (const llvm::BasicBlock *successor : llvm::successors(&block)) {
            successors.push_back(numbers[successor]);
            dump.edge("targets", numbers[&successor->front()]);
        }
        dump.block(numbers[&block], members, successors);
    }
}

} // namespace

Graph graph_of(const llvm::Module &module) {
    Graph graph;
    each_instruction(module, [&](const llvm::Instruction &) { graph.node_count++; });
    graph.node_types = [&module](isojit_name_form form, Supply out) {
        const std::string prefix = form == ISOJIT_NAME_FORM_QUALIFIED ? "llvm." : "";
        each_instruction(
            module, [&](const llvm::Instruction &it) { out.push(prefix + it.getOpcodeName()); });
    };
    return graph;
}

CodeInfo info_of(const llvm::Module &module, const llvm::MemoryBuffer &object) {
    CodeInfo info;
    isojit_result_data &figures = info.figures;
    // LLVM tells a frame's size only in a section that would change the object.
    figures.present = ISOJIT_HAS_TARGET_CODE_SIZE | ISOJIT_HAS_DATA_PATCHES_COUNT |
                      ISOJIT_HAS_EXCEPTION_HANDLERS_COUNT | ISOJIT_HAS_INFOPOINTS_COUNT;
    // The code generator has just read it in the same way.
    const auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile(object));
    for (const llvm::object::SectionRef &section : file->sections()) {
        if (section.isText()) figures.target_code_size += section.getSize();
        figures.data_patches_count +=
            std::distance(section.relocation_begin(), section.relocation_end());
    }
    each_instruction(module, [&](const llvm::Instruction &instruction) {
        figures.exception_handlers_count += instruction.isEHPad();
        figures.infopoints_count += infopoint(instruction) != nullptr;
    });
    info.infopoints = [&module](Supply out) {
        each_instruction(module, [&](const llvm::Instruction &instruction) {
            if (const char *reason = infopoint(instruction)) out.push(reason);
        });
    };
    return info;
}

void dump_function(const Job &job, const llvm::Function &function, std::string_view title) {
    if (!job.wants_dumps() || function.isDeclaration()) return;
    job.open_scope(function.getName());
    job.dump(title, [&](Dump dump) { build(function, dump); });
    job.close_scope();
}

void dump_module(const Job &job, const llvm::Module &module, std::string_view title) {
    for (const llvm::Function &function : module) dump_function(job, function, title);
}

} // namespace isojit::llvm_isolate
