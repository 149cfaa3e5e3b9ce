#include "code.h"

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Memory.h>
#include <llvm/Support/Process.h>

#include <cstdio>
#include <isojit.hpp>

#include "request.hpp"

struct Code {
    llvm::sys::OwningMemoryBlock memory;
    llvm::StringMap<void *> functions;
};

namespace {

using llvm::sys::Memory;

[[noreturn]] void throw_reason(void *, const char *reason, bool) {
    throw std::runtime_error(reason);
}

// LLVM would end the backend. Unwinding through it can leak, but loses only this module.
template <class Work>
const char *reason_of_failure(Work work) noexcept {
    static char reason[512];
    const char *result = nullptr;
    llvm::install_fatal_error_handler(throw_reason);
    llvm::install_bad_alloc_error_handler(throw_reason);
    try {
        work();
    } catch (const std::exception &error) {
        std::snprintf(reason, sizeof reason, "%s", error.what());
        result = reason;
    }
    llvm::remove_bad_alloc_error_handler();
    llvm::remove_fatal_error_handler();
    return result;
}

void check(std::error_code error) {
    if (error) throw std::system_error(error, "cannot map the code");
}

// One mapping: code and constants, and then what is writable. On AArch64 they must be close.
class Sections : public llvm::RuntimeDyld::MemoryManager {
   public:
    explicit Sections(llvm::sys::OwningMemoryBlock &memory) : memory_(memory) {}

#if LLVM_VERSION_MAJOR >= 16
    using Alignment = llvm::Align;
#else
    using Alignment = uint32_t;
#endif
    bool needsToReserveAllocationSpace() override { return true; }
    void reserveAllocationSpace(uintptr_t code, Alignment, uintptr_t constants, Alignment,
                                uintptr_t writable, Alignment) override {
        // The sizes include the padding within each kind, but not between two kinds.
        const size_t page = llvm::sys::Process::getPageSizeEstimate();
        const size_t fixed = llvm::alignTo(code + constants + PADDING, page);
        std::error_code error;
        memory_ = llvm::sys::OwningMemoryBlock(Memory::allocateMappedMemory(
            fixed + writable + PADDING, nullptr, Memory::MF_READ | Memory::MF_WRITE, error));
        check(error);
        const auto start = reinterpret_cast<uintptr_t>(memory_.base());
        fixed_ = {start, start + fixed};
        writable_ = {start + fixed, start + memory_.allocatedSize()};
    }
    uint8_t *allocateCodeSection(uintptr_t size, unsigned alignment, unsigned,
                                 llvm::StringRef) override {
        return fixed_.take(size, alignment);
    }
    uint8_t *allocateDataSection(uintptr_t size, unsigned alignment, unsigned, llvm::StringRef,
                                 bool is_constant) override {
        return (is_constant ? fixed_ : writable_).take(size, alignment);
    }
    // PostgreSQL does not unwind.
    void registerEHFrames(uint8_t *, uint64_t, size_t) override {}
    void deregisterEHFrames() override {}
    bool finalizeMemory(std::string *) override {
        const size_t size = fixed_.end - reinterpret_cast<uintptr_t>(memory_.base());
        check(
            Memory::protectMappedMemory({memory_.base(), size}, Memory::MF_READ | Memory::MF_EXEC));
        return false;
    }

   private:
    static constexpr size_t PADDING = 1024;

    struct Range {
        uintptr_t next = 0, end = 0;

        uint8_t *take(size_t size, unsigned alignment) {
            const uintptr_t start = llvm::alignTo(next, std::max(alignment, 1U));
            if (start > end || size > end - start)
                throw std::length_error("the object's sections do not fit their mapping");
            next = start + size;
            return reinterpret_cast<uint8_t *>(start);
        }
    };

    llvm::sys::OwningMemoryBlock &memory_;
    Range fixed_, writable_;
};

class Symbols : public llvm::LegacyJITSymbolResolver {
   public:
    explicit Symbols(void *(*find)(const char *)) : find_(find) {}

    llvm::JITSymbol findSymbol(const std::string &name) override {
        void *address = find_(name.c_str());
        if (!address) return nullptr;
        return {reinterpret_cast<uintptr_t>(address), llvm::JITSymbolFlags::Exported};
    }
    llvm::JITSymbol findSymbolInLogicalDylib(const std::string &) override { return nullptr; }

   private:
    void *(*find_)(const char *);
};

} // namespace

const char *make_task(const char *name, const char *header, LLVMModuleRef module,
                      isojit_task **task) {
    return reason_of_failure([&] {
        const auto request = isojit::llvm_request::encode(header, *llvm::unwrap(module), false);
        isojit::check(isojit_task_new(name, strlen(name), request.data(), request.size(), task));
    });
}

const char *link_code(const void *object, size_t length, void *(*find)(const char *name),
                      Code **code) {
    return reason_of_failure([&] {
        const llvm::MemoryBufferRef bytes({static_cast<const char *>(object), length}, "query");
        auto file = llvm::object::ObjectFile::createObjectFile(bytes);
        if (!file) throw std::runtime_error(llvm::toString(file.takeError()));
        auto made = std::make_unique<Code>();
        Sections sections(made->memory);
        Symbols symbols(find);
        llvm::RuntimeDyld linker(sections, symbols);
        linker.loadObject(**file);
        if (!linker.hasError()) linker.finalizeWithMemoryManagerLocking();
        if (linker.hasError()) throw std::runtime_error(linker.getErrorString().rtrim().str());
        for (const auto &[name, symbol] : linker.getSymbolTable())
            made->functions[name] = reinterpret_cast<void *>(symbol.getAddress());
        *code = made.release();
    });
}

void *code_function(const Code *code, const char *name) { return code->functions.lookup(name); }

size_t code_size(const Code *code) { return code->memory.allocatedSize(); }

void free_code(Code *code) { delete code; }
