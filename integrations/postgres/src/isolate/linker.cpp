#include "linker.hpp"

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Alignment.h>

#include <stdexcept>

namespace isojit::postgres {
namespace {

using llvm::StringRef;

// The largest page of any machine. On AArch64 an address is made of a page and an offset.
constexpr size_t PAGE = 64 << 10;

[[noreturn]] void fail(const llvm::Twine &reason) {
    throw std::runtime_error(("cannot link: " + reason).str());
}

// Lays all sections out one after another, from the start of a page.
class Image : public llvm::RuntimeDyld::MemoryManager {
   public:
    explicit Image(size_t capacity) : room_(capacity + PAGE), capacity_(capacity) {}

    uint8_t *start() {
        return reinterpret_cast<uint8_t *>(llvm::alignAddr(room_.data(), llvm::Align(PAGE)));
    }
    std::string bytes() { return {reinterpret_cast<char *>(start()), used_}; }
    bool has_variables() const { return has_variables_; }

    uint8_t *allocateCodeSection(uintptr_t size, unsigned alignment, unsigned, StringRef) override {
        const size_t offset = llvm::alignTo(used_, std::max(alignment, 1U));
        if (offset + size > capacity_) return nullptr;
        used_ = offset + size;
        return start() + offset;
    }

    uint8_t *allocateDataSection(uintptr_t size, unsigned alignment, unsigned id, StringRef name,
                                 bool is_read_only) override {
        has_variables_ |= !is_read_only && name != ".got";
        return allocateCodeSection(size, alignment, id, name);
    }

    void registerEHFrames(uint8_t *, uint64_t, size_t) override {}
    void deregisterEHFrames() override {}
    bool finalizeMemory(std::string *) override { return false; }

   private:
    std::vector<uint8_t> room_;
    size_t capacity_;
    size_t used_ = 0;
    bool has_variables_ = false;
};

// LLVM's frames cannot take an exception, so all addresses are found beforehand.
class Imports : public llvm::LegacyJITSymbolResolver {
   public:
    Imports(const llvm::object::ObjectFile &object, Symbols &symbols) {
        for (const llvm::object::SymbolRef &symbol : object.symbols()) {
            const StringRef name = llvm::cantFail(symbol.getName());
            const bool is_import = llvm::cantFail(symbol.getFlags()) & symbol.SF_Undefined;
            if (!is_import || name.empty() || name == "_GLOBAL_OFFSET_TABLE_") continue;
            addresses_[name] = symbols.address_of(name);
            if (!addresses_[name]) fail("the server has no symbol " + name);
        }
    }

    llvm::JITSymbol findSymbol(const std::string &name) override {
        return {addresses_.lookup(name), llvm::JITSymbolFlags::Exported};
    }

    llvm::JITSymbol findSymbolInLogicalDylib(const std::string &) override { return nullptr; }

   private:
    llvm::StringMap<uint64_t> addresses_;
};

std::string link_in(Image &image, const llvm::object::ObjectFile &object, Imports &imports) {
    llvm::RuntimeDyld linker(image, imports);
    linker.loadObject(object);
    if (!linker.hasError()) linker.resolveRelocations();
    if (linker.hasError()) fail(linker.getErrorString());
    if (image.has_variables()) fail("the code has variables of its own");
    const auto *entry = static_cast<uint8_t *>(linker.getSymbolLocalAddress(ENTRY));
    if (!entry) fail("the code has no function " ENTRY);
    const uint32_t offset = entry - image.start();
    return image.bytes().append(reinterpret_cast<const char *>(&offset), sizeof offset);
}

} // namespace

std::string link(llvm::MemoryBufferRef bytes, Symbols &symbols) {
    auto object = llvm::object::ObjectFile::createObjectFile(bytes);
    if (!object) fail(llvm::toString(object.takeError()));
    Imports imports(**object, symbols);
    // Each relocation takes more of the object than its stub and its address take of the image.
    const size_t capacity = 2 * bytes.getBufferSize() + PAGE;
    Image here(capacity);
    Image elsewhere(capacity);
    std::string code = link_in(here, **object, imports);
    if (code != link_in(elsewhere, **object, imports)) fail("the code depends on its own address");
    return code;
}

} // namespace isojit::postgres
