// isojit.hpp, with this program as both the runtime and the compiler.

#include <isojit.hpp>

#include <condition_variable>
#include <cstring>
#include <filesystem>
#include <mutex>

#define CHECK(condition)  \
    ((condition) ? void() \
                 : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::abort()))

using namespace std::chrono_literals;
using isojit::Compilation;
using isojit::Task;

static_assert(std::is_convertible_v<isojit::Ticket &, isojit::TicketView> &&
              !std::is_convertible_v<isojit::Ticket, isojit::TicketView> &&
              std::is_nothrow_move_constructible_v<isojit::Ticket>);

namespace {

template <class Number>
Number descend(volatile Number depth) {
    // NOLINTNEXTLINE(misc-no-recursion): it is meant to overflow.
    return depth < 0 ? 0 : descend<Number>(depth + 1) + depth;
}

void compile(isojit::Job &job) {
    const std::string_view step = job.name();
    isojit::Graph graph{2, [&](isojit_name_form, isojit::Supply out) {
                            if (step == "bad supplier") throw std::out_of_range("no such node");
                            out.push("Add");
                            out.push(out.query(2, "lazily"));
                        }};
    job.phase("only");
    job.attach("input.txt", [&] { return std::string(job.request()); });
    job.open_scope("f");
    job.dump("before", [&](isojit::Dump dump) {
        if (step == "bad dump") throw std::logic_error("no such block");
        dump.node(0,
                  dump.add_class(
                      "Add", "test.Add", ISOJIT_CATEGORY_FIXED,
                      {{ISOJIT_LITERAL("x"), ISOJIT_LITERAL("Value"), ISOJIT_MEMBER_INPUT, 0}}),
                  0);
        dump.property("label", "add");
        dump.edge("x", 0);
        dump.block(0, {0}, {});
    });
    job.close_scope();
    job.tier_finished(ISOJIT_STAGE_FRONTEND, &graph);
    if (step == "throw") throw std::runtime_error("out of registers");
    if (step == "throw int") throw 7;
    if (step == "bail") throw isojit::Bailout("too large", true);
    if (step == "fatal") job.fatal("cannot go on");
    if (step == "abort") std::abort();
    if (step == "overflow") descend(0L);
    while (step == "spin") job.check_cancelled();
    job.warn("look");
    isojit::CodeInfo info;
    info.infopoints = [](isojit::Supply out) { out.push("call"); };
    job.succeed(step == "query" ? job.query(1, job.request()) : job.request(), &graph, &info);
}

auto make_compiler(std::string_view setup) {
    if (setup == "refuse") throw std::invalid_argument("no such target");
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the lambda owns it.
    return [state = std::make_unique<int>()](isojit::Job &job) { compile(job); };
}

template <class Work>
void throws(isojit_status status, const char *text, Work work) {
    try {
        work();
    } catch (const isojit::Error &error) {
        if (error.status() == status && std::strstr(error.what(), text)) return;
        std::fprintf(stderr, "status %u: %s\n", error.status(), error.what());
    }
    CHECK(!text);
}

// What callbacks have seen.
class Notes {
   public:
    void add(std::string_view note) {
        const std::lock_guard<std::mutex> held(lock_);
        text_.append(note).append(";");
        changed_.notify_all();
    }
    void await(std::string_view note) {
        std::unique_lock<std::mutex> held(lock_);
        CHECK(changed_.wait_for(held, 120s, [&] { return text_.find(note) != std::string::npos; }));
    }

   private:
    std::mutex lock_;
    std::condition_variable changed_;
    std::string text_;
};

void exceptions_of_the_compiler(const isojit::Client &client) {
    auto run = [&](const char *name) {
        return [&client, name] { client.submit(Task(name, "")).wait(); };
    };
    throws(ISOJIT_ERROR_FAILED, "error: out of registers", run("throw"));
    throws(ISOJIT_ERROR_FAILED, "no std::exception", run("throw int"));
    throws(ISOJIT_ERROR_FAILED, "error: cannot go on", run("fatal"));
    throws(ISOJIT_ERROR_FAILED, "SIGABRT in phase only", run("abort"));
    const auto overflown = client.submit(Task("overflow", ""));
    throws(ISOJIT_ERROR_FAILED, "SIGSEGV in phase only", [&] { overflown.wait(); });
    const std::string_view trace(overflown.summary().trace, overflown.summary().trace_length);
    CHECK(trace.find(": long (anonymous namespace)::descend<long>(long) (program+0x") !=
          std::string_view::npos);
    const auto bailed = client.submit(Task("bail", ""));
    throws(ISOJIT_ERROR_FAILED, "too large", [&] { bailed.wait(); });
    const auto failure = bailed.failure();
    CHECK(failure && failure->kind == ISOJIT_FAILURE_BAILOUT && failure->permanent);

    Notes notes;
    const auto spinning = client.submit(
        Task("spin", "")
            .listener([&](Compilation, const isojit_event &) { notes.add("started"); },
                      1U << ISOJIT_EVENT_TIER_FINISHED));
    notes.await("started");
    throws(ISOJIT_ERROR_PENDING, "", [&] { spinning.wait(1ms); });
    CHECK(!spinning.code() && !spinning.set_priority(1) && spinning.cancel());
    throws(ISOJIT_ERROR_CANCELLED, "cancelled", [&] { spinning.wait(); });
}

void exceptions_of_the_runtime(const isojit::Client &client, Notes &log) {
    auto refusing = [](Compilation, uint32_t, std::string_view) -> std::string {
        throw isojit::Bailout("no such class", true);
    };
    const auto refused = client.submit(Task("query", "").compilable(refusing));
    throws(ISOJIT_ERROR_FAILED, "no such class", [&] { refused.wait(); });
    const auto failure = refused.failure();
    CHECK(failure && failure->permanent);
    auto installing = [](Compilation, std::string_view) { throw std::length_error("no room"); };
    throws(ISOJIT_ERROR_FAILED, "no room",
           [&] { client.submit(Task("t", "").compilable(nullptr, installing)).wait(); });

    auto asking = [](Compilation compilation, const isojit_event &event) {
        compilation.node_types(event);
    };
    const auto ticket =
        client.submit(Task("bad supplier", "code").listener(asking, 1U << ISOJIT_EVENT_SUCCESS));
    ticket.on_resolved([](isojit::TicketView resolved) {
        throw std::runtime_error(std::string(resolved.code().value_or("")));
    });
    CHECK(ticket.wait() == "code");
    log.await("a listener threw: ");
    log.await("no such node");
    log.await("a ticket's callback threw: code");
}

void values_cross_and_are_released(const isojit::Client &client) {
    const auto owner = std::make_shared<std::string>("lent");
    Notes notes;
    Task task("query", "");
    const auto handle = task.lend(owner);
    task.append({reinterpret_cast<const char *>(&handle), sizeof handle})
        .tier(2)
        .priority(1)
        .deadline(isojit::Duration::max());
    task.compilable(
        [owner](Compilation compilation, uint32_t kind, std::string_view question) {
            if (kind == 2) return std::string(question);
            isojit_client_handle asked{};
            std::memcpy(&asked, question.data(), sizeof asked);
            throws(ISOJIT_ERROR_BAD_HANDLE, "", [&] { compilation.resolve<int>(asked); });
            CHECK(compilation.resolve<int>(compilation.lend(5)) == 5 &&
                  compilation.info().tier == 2);
            return *compilation.resolve<std::shared_ptr<std::string>>(asked);
        },
        [&](Compilation compilation, std::string_view code) {
            notes.add(std::string(compilation.name()).append(code));
        });
    task.listener(
        [&notes, owner](Compilation compilation, const isojit_event &event) {
            for (auto type : compilation.node_types(event)) notes.add(type);
            notes.add(compilation.infopoints(*event.result).at(0));
        },
        1U << ISOJIT_EVENT_SUCCESS);
    const auto ticket = client.submit(task);
    CHECK(ticket.wait() == "lent" && ticket.summary().warning_count == 1 && !ticket.failure());
    notes.await("querylent;Add;lazily;call;");
    CHECK(owner.use_count() == 1);
    throws(ISOJIT_ERROR_INVALID_ARGUMENT, "spent", [&] { client.submit(task); });
}

void run() {
    isojit::serve_if_isolate(make_compiler, "face 1");
    const auto own = isojit::Isolate::current_exe();
    throws(ISOJIT_ERROR_UNAVAILABLE, "no such target",
           [&] { isojit::Builder(own).setup("refuse").start(); });
    const auto pool = isojit::PoolBuilder("pool", own)
                          .set(ISOJIT_POOL_OPTION_ISOLATES, 1)
                          .set(ISOJIT_POOL_OPTION_STALL_LIMIT, 120s)
                          .start();
    const auto borrowed = isojit::Isolate::pool("pool");
    for (const auto *isolate : {&own, &borrowed}) {
        Notes log;
        const auto client =
            isojit::Builder(*isolate)
                .identity("face 1")
                .set(ISOJIT_OPTION_GRACE, 120s)
                .log([&](isojit_log_level, std::string_view message) { log.add(message); })
                .start();
        exceptions_of_the_compiler(client);
        exceptions_of_the_runtime(client, log);
        values_cross_and_are_released(client);
        client.shutdown(120s);
        CHECK(client.stats().live_handles == 0);
    }
    CHECK(pool.status_json().find("\"crashes\":2") != std::string::npos);

    for (const uint32_t cached : {0, 1}) {
        const auto client = isojit::Builder(own).cache("cache").start();
        const auto ticket = client.submit(
            Task(cached ? "b" : "a", "code").cache(ISOJIT_CACHE_USE_WITHOUT_NAME).cache_salt("1"));
        CHECK(ticket.wait() == "code" && ticket.summary().cached == cached);
        client.flush_cache();
    }

    const auto diagnosing = isojit::Builder(own).diagnostics("bundles").start();
    const auto failed = diagnosing.submit(Task("throw", "source"));
    throws(ISOJIT_ERROR_FAILED, "out of registers", [&] { failed.wait(); });
    const std::filesystem::path bundle(
        std::string(failed.summary().bundle, failed.summary().bundle_length));
    CHECK(std::filesystem::file_size(bundle / "attachment-1-input.txt") == 6);
    const auto dumping = isojit::Builder(isojit::thread_isolate(make_compiler))
                             .dump("dumps", ISOJIT_DUMP_FORMAT_SALVER)
                             .start();
    CHECK(dumping.submit(Task("t", "code")).wait() == "code");
    throws(ISOJIT_ERROR_FAILED, "no such block",
           [&] { dumping.submit(Task("bad dump", "")).wait(); });
}

} // namespace

int main() try { run(); } catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
