// The bitcode that the server and its extensions install. A library NAME has a file for each source
// file, and the index NAME.index.bc. The server's own is called "postgres".
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBufferRef.h>

#include <optional>
#include <string>

namespace isojit::postgres {

// A symbol that is not static.
struct Definition {
    llvm::MemoryBufferRef file;
    // It is empty unless the symbol is a function that can be copied out of its file.
    std::optional<unsigned> instructions;
};

class Bitcode {
   public:
    // It maps every file, because a confined isolate cannot open one. Only what is read takes
    // memory.
    explicit Bitcode(std::string folder);

    // Whether the library has been installed, replaced or removed since.
    bool has_changed(llvm::StringRef library) const;

    // Null if the library has no bitcode, or does not define it.
    const Definition *find(llvm::StringRef library, llvm::StringRef symbol);

   private:
    struct File {
        llvm::sys::fs::mapped_file_region bytes;
        llvm::sys::fs::file_status status;
    };
    // By the hashes of their names.
    using Index = llvm::DenseMap<uint64_t, Definition>;

    std::optional<llvm::MemoryBufferRef> file(llvm::StringRef path) const;
    Index read_index(llvm::StringRef library) const;

    std::string folder_;
    // By their paths within the folder.
    llvm::StringMap<File> files_;
    llvm::StringMap<Index> indexes_;
};

} // namespace isojit::postgres
