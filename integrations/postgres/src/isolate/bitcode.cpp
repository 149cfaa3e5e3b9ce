#include "bitcode.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/ModuleSummaryIndex.h>
#include <llvm/Support/MD5.h>

#include <stdexcept>

namespace isojit::postgres {

namespace fs = llvm::sys::fs;

// What cannot be read is not inlined, as if it had not been installed.
Bitcode::Bitcode(std::string folder) : folder_(std::move(folder) + "/") {
    std::error_code error;
    for (fs::recursive_directory_iterator at(folder_, error), end; at != end; at.increment(error)) {
        const llvm::StringRef path = at->path();
        int descriptor;
        if (path.take_back(3) != ".bc" || fs::openFileForRead(path, descriptor)) continue;
        File made;
        std::error_code failed = fs::status(descriptor, made.status);
        if (!failed) {
            made.bytes = fs::mapped_file_region(descriptor, fs::mapped_file_region::readonly,
                                                made.status.getSize(), 0, failed);
        }
        const std::error_code not_closed = fs::closeFile(descriptor);
        if (!failed && !not_closed)
            files_.try_emplace(path.drop_front(folder_.size()), std::move(made));
    }
}

bool Bitcode::has_changed(llvm::StringRef library) const {
    const std::string index = library.str() + ".index.bc";
    const auto known = files_.find(index);
    fs::file_status now;
    const bool exists = !fs::status(folder_ + index, now) && now.getSize() > 0;
    if (known == files_.end()) return exists && (now.permissions() & fs::others_read);
    const fs::file_status &then = known->second.status;
    return !exists || now.getUniqueID() != then.getUniqueID() ||
           now.getLastModificationTime() != then.getLastModificationTime();
}

std::optional<llvm::MemoryBufferRef> Bitcode::file(llvm::StringRef path) const {
    const auto found = files_.find(path);
    if (found == files_.end()) return std::nullopt;
    const fs::mapped_file_region &bytes = found->second.bytes;
    return llvm::MemoryBufferRef({bytes.const_data(), bytes.size()}, found->first());
}

// LLVM's form of the server's index takes ten times the memory, so only this much is kept.
Bitcode::Index Bitcode::read_index(llvm::StringRef library) const {
    Index index;
    const auto bytes = file(library.str() + ".index.bc");
    if (!bytes) return index;
    auto summaries = llvm::getModuleSummaryIndex(*bytes);
    if (!summaries) {
        throw std::runtime_error("cannot read " + folder_ + bytes->getBufferIdentifier().str() +
                                 ": " + llvm::toString(summaries.takeError()));
    }
    for (const auto &[hash, symbol] : **summaries) {
        for (const auto &summary : symbol.SummaryList) {
            if (!llvm::GlobalValue::isExternalLinkage(summary->linkage())) continue;
            const auto source = file(summary->modulePath());
            Definition &definition = index[hash];
            const auto *function = llvm::dyn_cast<llvm::FunctionSummary>(summary.get());
            if (source && function && !function->notEligibleToImport())
                definition = {*source, function->instCount()};
        }
    }
    return index;
}

const Definition *Bitcode::find(llvm::StringRef library, llvm::StringRef symbol) {
    auto index = indexes_.find(library);
    if (index == indexes_.end()) index = indexes_.try_emplace(library, read_index(library)).first;
    const auto found = index->second.find(llvm::MD5Hash(symbol));
    return found == index->second.end() ? nullptr : &found->second;
}

} // namespace isojit::postgres
