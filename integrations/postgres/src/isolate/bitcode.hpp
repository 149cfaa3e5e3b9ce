// The server's own functions as bitcode, where its build has installed that. An extension's are
// never inlined: they may unwind, or need symbols that only their own library can see.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBufferRef.h>

#include <optional>
#include <string>

namespace isojit::postgres {

struct Definition {
    llvm::MemoryBufferRef file;
    unsigned instructions;
};

class Bitcode {
   public:
    // It maps all files now, as the sandbox will refuse to open them.
    explicit Bitcode(std::string folder);

    // `path` is within the folder.
    std::optional<llvm::MemoryBufferRef> file(llvm::StringRef path) const;

    // An exported function that may be copied, or null.
    const Definition *find(llvm::StringRef symbol) const;

    // Why nothing can be found. It is empty if all is well.
    const std::string &trouble() const { return trouble_; }

   private:
    void map(llvm::StringRef path);
    void read_index();

    std::string folder_;
    llvm::StringMap<llvm::sys::fs::mapped_file_region> files_;
    // By the hashes of their names.
    llvm::DenseMap<uint64_t, Definition> index_;
    std::string trouble_;
};

} // namespace isojit::postgres
