#include "steps.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Linker/Linker.h>

#include <stdexcept>

#include "../kernels/sum_state.h"
#include "protocol.h"

// The Makefile builds that file first.
asm(".pushsection .rodata\n"
    ".balign 8\n"
    "steps_start: .incbin \"steps.bc\"\n"
    "steps_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char steps_start[], steps_end[];

namespace isojit::postgres {
namespace {

constexpr char SUMS[] = "numeric_avg_accum";

// The offset and the size of each number and pointer in a struct.
using Fields = std::vector<std::pair<uint64_t, uint64_t>>;

void add_fields(Fields &fields, llvm::Type *type, uint64_t offset, const llvm::DataLayout &layout) {
    auto *whole = llvm::dyn_cast<llvm::StructType>(type);
    if (!whole) {
        fields.emplace_back(offset, layout.getTypeStoreSize(type));
        return;
    }
    for (unsigned i = 0; i < whole->getNumElements(); i++) {
        const uint64_t within = layout.getStructLayout(whole)->getElementOffset(i);
        add_fields(fields, whole->getElementType(i), offset + within, layout);
    }
}

#define FIELD(name) {offsetof(SumState, name), sizeof(SumState{}.name)}
// NOLINTBEGIN(bugprone-macro-parentheses): `offsetof` takes none.
#define FIELDS_OF(sum)                                                           \
    FIELD(sum.count), FIELD(sum.weight), FIELD(sum.scale), FIELD(sum.uncarried), \
        FIELD(sum.has_room_to_carry), FIELD(sum.positive), FIELD(sum.negative)
// NOLINTEND(bugprone-macro-parentheses)

} // namespace

Steps::Steps(llvm::LLVMContext &context) {
    const llvm::StringRef bytes(steps_start, steps_end - steps_start);
    auto steps = llvm::getLazyBitcodeModule({bytes, "steps"}, context);
    if (!steps) throw std::runtime_error(llvm::toString(steps.takeError()));
    steps_ = std::move(*steps);
}

void Steps::take_shortcuts(llvm::Module &module, bool knows_sum_state) const {
    for (llvm::Function &function : module) {
        const std::string name = ("isojit_shortcut_" + function.getName()).str();
        if (steps_->getFunction(name) && (knows_sum_state || function.getName() != SUMS))
            function.setName(name);
    }
}

void Steps::link_into(llvm::Module &module) && {
    steps_->setTargetTriple(module.getTargetTriple());
    if (llvm::Linker::linkModules(module, std::move(steps_), llvm::Linker::LinkOnlyNeeded))
        throw std::runtime_error("cannot link the operations");
    for (llvm::Function &function : module) {
        if (function.isIntrinsic()) continue;
        if (function.isDeclarationForLinker()) {
            // It is called through its address, and not by way of a stub.
            function.addFnAttr(llvm::Attribute::NonLazyBind);
        } else if (function.getName() != ENTRY) {
            function.setLinkage(llvm::GlobalValue::InternalLinkage);
        }
        // A table of addresses would need relocating, and no error unwinds these frames.
        function.addFnAttr("no-jump-tables", "true");
        function.removeFnAttr(llvm::Attribute::UWTable);
    }
}

bool needs_sum_state(const llvm::Module &module) { return module.getFunction(SUMS); }

bool has_sum_state(llvm::MemoryBufferRef numeric) {
    llvm::LLVMContext context;
    auto module = llvm::getLazyBitcodeModule(numeric, context);
    if (!module) {
        llvm::consumeError(module.takeError());
        return false;
    }
    llvm::StructType *type = llvm::StructType::getTypeByName(context, "struct.NumericAggState");
    if (!type || type->isOpaque()) return false;
    Fields found;
    add_fields(found, type, 0, (*module)->getDataLayout());
    const Fields expected = {FIELD(has_squares),
                             FIELD(memory),
                             FIELD(values),
                             FIELDS_OF(sum),
                             FIELDS_OF(squares),
                             FIELD(largest_scale),
                             FIELD(values_of_largest_scale),
                             FIELD(special_values[0]),
                             FIELD(special_values[1]),
                             FIELD(special_values[2])};
    return found == expected;
}

} // namespace isojit::postgres
