// The addresses of the server's symbols, which the isolate asks the worker for.
#pragma once

#include <llvm/ADT/StringMap.h>

#include <cstring>
#include <isojit.hpp>

#include "protocol.h"

namespace isojit::postgres {

// It lasts for one job, so that a bundle has every answer that its replay needs.
class Symbols {
   public:
    explicit Symbols(const Job &job) : job_(job) {}

    // 0 if the server does not export it.
    uint64_t address_of(llvm::StringRef name) {
        auto [known, is_new] = addresses_.try_emplace(name, 0);
        if (is_new) {
            const std::string_view answer = job_.query(QUERY_ADDRESS, {name.data(), name.size()});
            std::memcpy(&known->second, answer.data(), std::min(answer.size(), sizeof(uint64_t)));
        }
        return known->second;
    }

   private:
    const Job &job_;
    llvm::StringMap<uint64_t> addresses_;
};

} // namespace isojit::postgres
