#include "inliner.hpp"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Linker/IRMover.h>

#include <deque>

#include "../protocol.h"

namespace isojit::postgres {
namespace {

using llvm::StringRef;

// The most instructions in a function that the query calls, with its static helpers. What that
// function calls in turn gets half as many, and so on.
constexpr unsigned BUDGET = 150;
constexpr unsigned COST_OF_CONSTANT = 5;
constexpr StringRef SERVER = "postgres";

void check(llvm::Error error) {
    if (error) throw std::runtime_error("cannot inline: " + llvm::toString(std::move(error)));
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
            for (const llvm::Use &operand : instruction.operands()) {
                if (!add_use(*operand, call && call->isCallee(&operand))) return false;
            }
        }
        return true;
    }

    // What the copy refers to by name.
    llvm::SmallSetVector<const llvm::GlobalValue *, 8> externals;

   private:
    bool spend(unsigned cost) { return cost <= left_ && (left_ -= cost, true); }

    bool add_use(llvm::Value &value, bool is_called) {
        auto *constant = llvm::dyn_cast<llvm::Constant>(&value);
        if (!constant) return true;
        if (llvm::isa<llvm::BlockAddress>(constant)) return false;
        auto *global = llvm::dyn_cast<llvm::GlobalValue>(constant);
        if (!global) {
            return llvm::all_of(constant->operands(),
                                [&](llvm::Value *part) { return add_use(*part, false); });
        }
        if (!global->hasLocalLinkage()) {
            externals.insert(global);
            return !global->isThreadLocal() && global->hasDefaultVisibility() &&
                   !global->hasExternalWeakLinkage();
        }
        // A copy has another address, which ends with the query. So it may only be called, or read.
        if (auto *helper = llvm::dyn_cast<llvm::Function>(global)) return is_called && add(*helper);
        auto *variable = llvm::dyn_cast<llvm::GlobalVariable>(global);
        if (!variable || !variable->isConstant() || !variable->hasGlobalUnnamedAddr()) return false;
        return !seen_.insert(variable).second ||
               (spend(COST_OF_CONSTANT) && add_use(*variable->getInitializer(), false));
    }

    unsigned left_;
    llvm::SmallPtrSet<const llvm::GlobalValue *, 8> seen_;
};

class Importer {
   public:
    Importer(llvm::Module &module, Bitcode &bitcode, const Job &job)
        : module_(module), bitcode_(bitcode), job_(job) {}

    void run() {
        for (const llvm::Function &function : module_) {
            if (function.isDeclaration()) want(function, BUDGET);
        }
        // In this order, a function is first met with its largest budget.
        for (; !wanted_.empty(); wanted_.pop_front()) {
            job_.check_cancelled();
            consider(wanted_.front().first, wanted_.front().second);
        }
        llvm::IRMover mover(module_);
        for (auto &[bytes, source] : sources_) {
            if (!source.chosen.empty()) move(source, mover);
        }
    }

   private:
    struct Source {
        std::unique_ptr<llvm::Module> module;
        // With the names by which the query calls them.
        std::vector<std::pair<llvm::Function *, std::string>> chosen;
    };

    void want(const llvm::GlobalValue &value, unsigned budget) {
        const auto *function = llvm::dyn_cast<llvm::Function>(&value);
        if (function && !function->isIntrinsic() && asked_.insert(value.getName()).second)
            wanted_.emplace_back(value.getName().str(), budget);
    }

    // Old bitcode must not stand in for a new library. The next isolate has the new files.
    bool is_current(StringRef library) {
        auto [known, is_new] = current_.try_emplace(library);
        if (is_new) known->second = !bitcode_.has_changed(library);
        if (is_new && !known->second) job_.replace_isolate();
        return known->second;
    }

    void consider(StringRef name, unsigned budget) {
        StringRef library = SERVER, symbol = name;
        const bool is_extension = symbol.consume_front(EXTENSION_PREFIX);
        if (is_extension) {
            std::tie(library, symbol) = symbol.rsplit('.');
            if (!library.consume_front("$libdir/")) return;
        }
        const Definition *found = is_current(library) ? bitcode_.find(library, symbol) : nullptr;
        if (!found || found->instructions.value_or(budget + 1) > budget) return;
        Source &source = open(found->file);
        llvm::Function *function = source.module->getFunction(symbol);
        Closure closure(budget);
        if (!function || function->isDeclaration() || !closure.add(*function)) return;
        // An extension's other symbols can be hidden, whatever its bitcode says.
        auto is_own = [&](auto *value) { return bitcode_.find(library, value->getName()); };
        if (is_extension && llvm::any_of(closure.externals, is_own)) return;
        source.chosen.emplace_back(function, name.str());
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
        std::vector<llvm::GlobalValue *> functions;
        for (const auto &[function, name] : source.chosen) {
            function->setName(name);
            function->setLinkage(llvm::GlobalValue::AvailableExternallyLinkage);
            functions.push_back(function);
        }
        // Flags such as the PIC level are about the server's build, and not about this code.
        if (auto *flags = source.module->getModuleFlagsMetadata()) flags->eraseFromParent();
        source.module->setModuleInlineAsm("");
        check(mover.move(std::move(source.module), functions, [](auto &, auto) {}, true));
    }

    llvm::Module &module_;
    Bitcode &bitcode_;
    const Job &job_;
    llvm::StringSet<> asked_;
    llvm::StringMap<bool> current_;
    std::deque<std::pair<std::string, unsigned>> wanted_;
    // By their bytes, and in a fixed order, so that a replay gives the same code.
    llvm::MapVector<const char *, Source> sources_;
};

} // namespace

void import_callees(llvm::Module &module, Bitcode &bitcode, const Job &job) {
    Importer(module, bitcode, job).run();
}

} // namespace isojit::postgres
