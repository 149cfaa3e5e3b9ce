// bench ISOLATE: an LLJIT with an isolate against one without, from adding a module to its address.

#include <llvm/Support/Format.h>

#include <algorithm>
#include <chrono>

#include "support.hpp"

namespace {

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

} // namespace

int main(int argc, char **argv) {
    CHECK(argc == 2);
    initialise_llvm();
    isojit::orc::Options options;
    options.program = argv[1];
    const auto target = must(llvm::orc::JITTargetMachineBuilder::detectHost());
    Jit inside(target, "default<O2>", nullptr), outside(target, "default<O2>", &options);
    std::mt19937 random(1);
    struct Size {
        int functions, steps, rounds;
    };
    for (const Size size : {Size{1, 0, 301}, Size{3, 0, 301}, Size{1, 12, 101}, Size{8, 30, 41}}) {
        std::vector<double> times[2], ratios;
        for (int round = 0; round < size.rounds; round++) {
            const std::string text = generated(round, size.functions, size.steps);
            const unsigned first = random() % 2;
            for (const unsigned side : {first, 1 - first}) {
                auto module = module_of(text);
                const auto start = std::chrono::steady_clock::now();
                CHECK((side ? outside : inside).compile(std::move(module)));
                times[side].push_back(std::chrono::duration<double, std::milli>(
                                          std::chrono::steady_clock::now() - start)
                                          .count());
            }
            CHECK(inside.object == outside.object);
            ratios.push_back(times[1].back() / times[0].back());
        }
        llvm::outs() << llvm::format(
            "{\"in_process_ms\":%.2f,\"isolated_ms\":%.2f,\"isolated_over_in_process\":%.3f}\n",
            median(times[0]), median(times[1]), median(ratios));
    }
}
