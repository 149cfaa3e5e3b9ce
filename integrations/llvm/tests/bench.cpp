// bench ISOLATE: an LLJIT with an isolate against one without, from adding a module to its address.

#include <llvm/Support/Format.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "support.hpp"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    initialise_llvm();
    isojit::orc::Options options;
    options.program = argv[1];
    // As the pipeline in process has them.
    options.library_calls = true;
    const auto target = must(llvm::orc::JITTargetMachineBuilder::detectHost());
    Jit inside(target, "default<O2>", nullptr), outside(target, "default<O2>", &options);
    std::mt19937 random(1);
    struct Size {
        int functions, steps, rounds;
    };
    for (const Size size : {Size{1, 0, 301}, Size{3, 0, 301}, Size{1, 12, 101}, Size{8, 30, 41}}) {
        std::vector<std::array<double, 2>> times(size.rounds);
        for (int round = 0; round < size.rounds; round++) {
            const std::string text = generated(round, size.functions, size.steps);
            const unsigned first = random() % 2;
            for (const unsigned side : {first, 1 - first}) {
                auto module = module_of(text);
                const auto start = std::chrono::steady_clock::now();
                CHECK((side ? outside : inside).compile(std::move(module)));
                const auto took = std::chrono::steady_clock::now() - start;
                times[round][side] = std::chrono::duration<double, std::milli>(took).count();
            }
            CHECK(inside.object == outside.object);
        }
        // Both times are those of the round with the median ratio.
        std::sort(times.begin(), times.end(),
                  [](const auto &a, const auto &b) { return a[1] / a[0] < b[1] / b[0]; });
        const auto [in_process, isolated] = times[times.size() / 2];
        llvm::outs() << llvm::format(
            "{\"in_process_ms\":%.2f,\"isolated_ms\":%.2f,\"isolated_over_in_process\":%.3f}\n",
            in_process, isolated, isolated / in_process);
    }
}
