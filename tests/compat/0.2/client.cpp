// A runtime, a pool and a compiler, as written against the C++ headers of isojit 0.2.
#include <isojit.hpp>

#include <cstdlib>

using namespace std::chrono_literals;

namespace {

void require(bool holds, const char *what) {
    if (!holds) throw std::logic_error(what);
}

void compile(isojit::Job &job) {
    isojit::Graph graph{1, [](isojit_name_form, isojit::Supply out) { out.push("Add"); }};
    job.phase("parse");
    job.attach("input", [&] { return std::string(job.request()); });
    job.tier_finished(ISOJIT_STAGE_FRONTEND, &graph);
    job.check_cancelled();
    if (job.name() == "odd") throw isojit::Bailout("unsupported", true);
    job.warn("unused");
    job.succeed(job.query(1, job.request()), &graph);
}

void run() {
    isojit::serve_if_isolate([](std::string_view) { return compile; }, "sample-2");
    const auto pool = isojit::PoolBuilder("pool", isojit::Isolate::current_exe())
                          .set(ISOJIT_POOL_OPTION_ISOLATES, 1)
                          .set(ISOJIT_POOL_OPTION_STALL_LIMIT, 120s)
                          .start();
    const auto client = isojit::Builder(isojit::Isolate::pool("pool"))
                            .identity("sample-2")
                            .set(ISOJIT_OPTION_DEADLINE, 120s)
                            .log([](isojit_log_level, std::string_view) {})
                            .start();
    std::string heard;
    isojit::Task task("add", "1+2");
    const auto lent = task.lend(std::string("3"));
    task.tier(2).priority(1).deadline(120s);
    task.compilable([lent](isojit::Compilation compilation, uint32_t, std::string_view) {
        return compilation.resolve<std::string>(lent);
    });
    task.listener(
        [&](isojit::Compilation compilation, const isojit_event &event) {
            heard.append(compilation.name()).append(compilation.node_types(event).at(0));
        },
        1U << ISOJIT_EVENT_SUCCESS);
    const auto added = client.submit(task);
    require(added.wait() == "3" && added.code() == "3" && heard == "addAdd", "the result");
    require(added.summary().warning_count == 1 && !added.cancel(), "the summary");
    const auto odd = client.submit(isojit::Task("odd", ""));
    try {
        odd.wait(120s);
    } catch (const isojit::Error &error) {
        require(error.status() == ISOJIT_ERROR_FAILED, "the error");
    }
    const auto failure = odd.failure();
    require(failure && failure->permanent, "the failure");
    require(pool.status_json().find("\"leases\"") != std::string::npos, "the status");
    client.shutdown(120s);
    require(client.stats().live_handles == 0, "the handles");
    pool.shutdown();
}

} // namespace

int main() try { run(); } catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
}
