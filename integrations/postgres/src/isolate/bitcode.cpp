#include "bitcode.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/ModuleSummaryIndex.h>
#include <llvm/Support/MD5.h>
#include <malloc.h>

namespace isojit::postgres {

namespace fs = llvm::sys::fs;

constexpr char INDEX[] = "postgres.index.bc";

Bitcode::Bitcode(std::string folder) : folder_(std::move(folder) + "/") {
    map(folder_ + INDEX);
    std::error_code error;
    for (fs::recursive_directory_iterator at(folder_ + "postgres", error), end; at != end;
         at.increment(error)) {
        if (llvm::StringRef(at->path()).take_back(3) == ".bc") map(at->path());
    }
    read_index();
    // LLVM's form of the index took ten times the memory of what is kept.
    malloc_trim(0);
}

// What cannot be read is not inlined, as if it had not been installed.
void Bitcode::map(llvm::StringRef path) {
    int descriptor;
    if (fs::openFileForRead(path, descriptor)) return;
    fs::file_status status;
    fs::mapped_file_region bytes;
    std::error_code failed = fs::status(descriptor, status);
    if (!failed)
        bytes = {descriptor, fs::mapped_file_region::readonly, status.getSize(), 0, failed};
    const std::error_code not_closed = fs::closeFile(descriptor);
    if (!failed && !not_closed)
        files_.try_emplace(path.drop_front(folder_.size()), std::move(bytes));
}

std::optional<llvm::MemoryBufferRef> Bitcode::file(llvm::StringRef path) const {
    const auto found = files_.find(path);
    if (found == files_.end()) return std::nullopt;
    return llvm::MemoryBufferRef({found->second.const_data(), found->second.size()},
                                 found->first());
}

void Bitcode::read_index() {
    const auto bytes = file(INDEX);
    if (!bytes) {
        trouble_ = "there is no " + folder_ + INDEX;
        return;
    }
    auto summaries = llvm::getModuleSummaryIndex(*bytes);
    if (!summaries) {
        trouble_ =
            "it cannot read " + folder_ + INDEX + ": " + llvm::toString(summaries.takeError());
        return;
    }
    for (const auto &entry : **summaries) {
        const llvm::ValueInfo symbol = (*summaries)->getValueInfo(entry);
        for (const auto &summary : symbol.getSummaryList()) {
            const auto *function = llvm::dyn_cast<llvm::FunctionSummary>(summary.get());
            const auto source = file(summary->modulePath());
            if (source && function && !function->notEligibleToImport() &&
                llvm::GlobalValue::isExternalLinkage(summary->linkage()))
                index_[symbol.getGUID()] = {*source, function->instCount()};
        }
    }
}

const Definition *Bitcode::find(llvm::StringRef symbol) const {
    const auto found = index_.find(llvm::MD5Hash(symbol));
    return found == index_.end() ? nullptr : &found->second;
}

} // namespace isojit::postgres
