#include "inliner.hpp"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Linker/IRMover.h>

#include <deque>

namespace isojit::postgres {
namespace {

using llvm::StringRef;

// The most instructions in a function that the query calls, with its static helpers. What that
// function calls in turn gets half as many, and so on.
constexpr unsigned BUDGET = 150;
constexpr unsigned COST_OF_CONSTANT = 5;

void check(llvm::Error error) {
    if (error) throw std::runtime_error("cannot inline: " + llvm::toString(std::move(error)));
}

enum class Purpose { CALL, READ, OTHER };

// Whether it is done with an address by the end of the query. An error's texts are copied before
// that.
bool only_reads(const llvm::Instruction &instruction) {
    if (llvm::isa<llvm::GetElementPtrInst>(instruction))
        return llvm::all_of(instruction.users(),
                            [](auto *user) { return llvm::isa<llvm::LoadInst>(user); });
    const auto *call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    const llvm::Function *callee = call ? call->getCalledFunction() : nullptr;
    return llvm::isa<llvm::LoadInst>(instruction) ||
           (callee && callee->getName().take_front(3) == "err");
}

// All that a copy of one function would bring along.
class Closure {
   public:
    explicit Closure(unsigned budget) : left_(budget) {}

    // Whether a copy fits the budget, and would behave as the original does.
    bool add(llvm::Function &function) {
        if (!seen_.insert(&function).second) return true;
        check(function.materialize());
        if (function.hasFnAttribute(llvm::Attribute::NoInline) ||
            !spend(function.getInstructionCount()))
            return false;
        for (llvm::Instruction &instruction : llvm::instructions(function)) {
            const auto *call = llvm::dyn_cast<llvm::CallBase>(&instruction);
            // Whether that rounds once or twice was the choice of the compiler that built the
            // server.
            if (call && call->getIntrinsicID() == llvm::Intrinsic::fmuladd) return false;
            for (const llvm::Use &operand : instruction.operands()) {
                const Purpose purpose = call && call->isCallee(&operand) ? Purpose::CALL
                                        : only_reads(instruction)        ? Purpose::READ
                                                                         : Purpose::OTHER;
                if (!add_use(*operand, purpose)) return false;
            }
        }
        return true;
    }

    // What the copy refers to by name.
    llvm::SmallSetVector<const llvm::GlobalValue *, 8> externals;

   private:
    bool spend(unsigned cost) { return cost <= left_ && (left_ -= cost, true); }

    bool add_use(llvm::Value &value, Purpose purpose) {
        auto *constant = llvm::dyn_cast<llvm::Constant>(&value);
        if (!constant) return true;
        if (llvm::isa<llvm::BlockAddress>(constant)) return false;
        auto *global = llvm::dyn_cast<llvm::GlobalValue>(constant);
        if (!global) {
            return llvm::all_of(constant->operands(),
                                [&](llvm::Value *part) { return add_use(*part, purpose); });
        }
        if (!global->hasLocalLinkage()) {
            externals.insert(global);
            return !global->isThreadLocal() && global->hasDefaultVisibility() &&
                   !global->hasExternalWeakLinkage();
        }
        // A copy has another address, which ends with the code. So it may only be called, or read.
        if (auto *helper = llvm::dyn_cast<llvm::Function>(global))
            return purpose == Purpose::CALL && add(*helper);
        auto *variable = llvm::dyn_cast<llvm::GlobalVariable>(global);
        if (purpose != Purpose::READ || !variable || !variable->isConstant() ||
            variable->getInitializer()->needsRelocation())
            return false;
        return !seen_.insert(variable).second || spend(COST_OF_CONSTANT);
    }

    unsigned left_;
    llvm::SmallPtrSet<const llvm::GlobalValue *, 8> seen_;
};

class Importer {
   public:
    Importer(llvm::Module &module, const Bitcode &bitcode, Symbols &symbols)
        : module_(module), bitcode_(bitcode), symbols_(symbols) {}

    void run() {
        for (const llvm::Function &function : module_) {
            if (function.isDeclaration()) want(function, BUDGET);
        }
        // In this order, a function is first met with its largest budget.
        for (; !wanted_.empty(); wanted_.pop_front())
            consider(wanted_.front().first, wanted_.front().second);
        llvm::IRMover mover(module_);
        for (auto &[bytes, source] : sources_) {
            if (!source.chosen.empty()) move(source, mover);
        }
    }

   private:
    struct Source {
        std::unique_ptr<llvm::Module> module;
        std::vector<llvm::GlobalValue *> chosen;
    };

    void want(const llvm::GlobalValue &value, unsigned budget) {
        const auto *function = llvm::dyn_cast<llvm::Function>(&value);
        if (function && !function->isIntrinsic() && asked_.insert(value.getName()).second)
            wanted_.emplace_back(value.getName().str(), budget);
    }

    void consider(StringRef name, unsigned budget) {
        // Reporting an error need not be quick.
        if (name.take_front(3) == "err" || name.take_back(6) == "_error") return;
        const Definition *found = bitcode_.find(name);
        if (!found || found->instructions > budget) return;
        Source &source = open(found->file);
        llvm::Function *function = source.module->getFunction(name);
        Closure closure(budget);
        if (!function || function->isDeclaration() || !closure.add(*function)) return;
        // The server does not export all that its bitcode names.
        auto can_be_linked = [&](const llvm::GlobalValue *value) {
            const auto *callee = llvm::dyn_cast<llvm::Function>(value);
            return (callee && callee->isIntrinsic()) || symbols_.address_of(value->getName());
        };
        if (!llvm::all_of(closure.externals, can_be_linked)) return;
        source.chosen.push_back(function);
        for (const llvm::GlobalValue *value : closure.externals) want(*value, budget / 2);
    }

    // Function bodies are read only when they are asked for.
    Source &open(llvm::MemoryBufferRef file) {
        Source &source = sources_[file.getBufferStart()];
        if (source.module) return source;
        auto module = llvm::getLazyBitcodeModule(file, module_.getContext());
        check(module.takeError());
        source.module = std::move(*module);
        return source;
    }

    // The originals stay where they are, for the calls that are not inlined.
    void move(Source &source, llvm::IRMover &mover) {
        for (llvm::GlobalValue *function : source.chosen)
            function->setLinkage(llvm::GlobalValue::AvailableExternallyLinkage);
        // The code lies far from the server's own.
        for (llvm::GlobalValue &value : source.module->global_values()) {
            if (!value.hasLocalLinkage() && value.hasDefaultVisibility()) value.setDSOLocal(false);
        }
        source.module->setTargetTriple(module_.getTargetTriple());
        // Flags such as the PIC level are about the server's build, and not about this code.
        if (auto *flags = source.module->getModuleFlagsMetadata()) flags->eraseFromParent();
        source.module->setModuleInlineAsm("");
        check(mover.move(std::move(source.module), source.chosen, [](auto &, auto) {}, true));
    }

    llvm::Module &module_;
    const Bitcode &bitcode_;
    Symbols &symbols_;
    llvm::StringSet<> asked_;
    std::deque<std::pair<std::string, unsigned>> wanted_;
    // By their bytes, and in a fixed order, so that a replay gives the same code.
    llvm::MapVector<const char *, Source> sources_;
};

} // namespace

void import_callees(llvm::Module &module, const Bitcode &bitcode, Symbols &symbols) {
    Importer(module, bitcode, symbols).run();
}

} // namespace isojit::postgres
