// The compiler's side. Include <isojit.hpp>.
#ifndef ISOJIT_COMPILER_HPP
#define ISOJIT_COMPILER_HPP

#include <exception>
#include <functional>
#include <type_traits>
#include <vector>

#include "common.hpp"

namespace isojit {

// Takes the strings of a lazy value.
class Supply {
   public:
    explicit Supply(isojit_supply handle) noexcept : handle_(handle) {}

    void push(std::string_view text) const {
        check(isojit_supply_push(handle_, text.data(), text.size()));
    }
    // The answer lasts until the next query.
    std::string_view query(uint32_t kind, std::string_view question) const {
        const void *answer = nullptr;
        size_t length = 0;
        check(
            isojit_supply_query(handle_, kind, question.data(), question.size(), &answer, &length));
        return detail::view(answer, length);
    }

   private:
    isojit_supply handle_;
};

// A compiler's IR, as listeners can ask about it.
struct Graph {
    uint64_t node_count = 0;
    // It runs only if a listener asks, and may be empty.
    std::function<void(isojit_name_form, Supply)> node_types;
};

// A compiler's result, likewise.
struct CodeInfo {
    isojit_result_data figures = blank<isojit_result_data>();
    std::function<void(Supply)> infopoints;
};

// A graph that is being built.
class Dump {
   public:
    explicit Dump(isojit_dump handle) noexcept : handle_(handle) {}

    uint32_t add_class(std::string_view name, std::string_view qualified_name,
                       isojit_category category, const std::vector<isojit_member> &members) const {
        const isojit_node_class made = {sizeof made,           category,
                                        name.data(),           name.size(),
                                        qualified_name.data(), qualified_name.size(),
                                        members.data(),        members.size()};
        uint32_t number = 0;
        return check(isojit_dump_class(handle_, &made, &number)), number;
    }
    void node(uint32_t id, uint32_t class_number, int32_t block = -1,
              double probability = -1) const {
        check(isojit_dump_node(handle_, id, class_number, block, probability));
    }
    // These two are for the last node.
    void property(std::string_view name, std::string_view text) const {
        const isojit_property made = {
            name.data(), name.size(), ISOJIT_PROPERTY_TEXT, 0, text.data(), text.size(), 0, 0};
        check(isojit_dump_property(handle_, &made));
    }
    void edge(std::string_view port, uint32_t node) const {
        check(isojit_dump_edge(handle_, port.data(), port.size(), node));
    }
    void block(uint32_t id, const std::vector<uint32_t> &nodes,
               const std::vector<uint32_t> &successors) const {
        check(isojit_dump_block(handle_, id, nodes.data(), nodes.size(), successors.data(),
                                successors.size()));
    }

    isojit_dump get() const noexcept { return handle_; }

   private:
    isojit_dump handle_;
};

namespace detail {

template <class Work>
isojit_status supply(isojit_supply handle, Work &&work) {
    guarded(work, [&](std::string_view reason, const Bailout *) {
        isojit_supply_fail(handle, reason.data(), reason.size());
    });
    return ISOJIT_OK;
}

inline isojit_graph graph_of(const Graph *graph) noexcept {
    auto made = blank<isojit_graph>();
    made.node_count = graph ? graph->node_count : 0;
    made.data = const_cast<Graph *>(graph);
    if (graph && graph->node_types) {
        made.node_types = [](void *data, isojit_name_form form, isojit_supply handle) {
            return supply(handle, [&] {
                static_cast<const Graph *>(data)->node_types(form, Supply(handle));
            });
        };
    }
    return made;
}

inline isojit_code_info info_of(const CodeInfo *info) noexcept {
    auto made = blank<isojit_code_info>();
    made.figures = info ? &info->figures : nullptr;
    made.data = const_cast<CodeInfo *>(info);
    if (info && info->infopoints) {
        made.infopoints = [](void *data, isojit_supply handle) {
            return supply(handle,
                          [&] { static_cast<const CodeInfo *>(data)->infopoints(Supply(handle)); });
        };
    }
    return made;
}

inline isojit_compile_error error_of(std::string_view reason, const Bailout *bailout) noexcept {
    auto error = blank<isojit_compile_error>();
    error.kind = bailout ? ISOJIT_FAILURE_BAILOUT : ISOJIT_FAILURE_ERROR;
    error.reason = reason.data();
    error.reason_length = reason.size();
    error.permanent = bailout && bailout->is_permanent();
    return error;
}

// Carries an exception over a call of the library that calls `work` back.
template <class Work>
struct Carried {
    Work work;
    std::exception_ptr thrown;

    template <class Handle>
    static void call(void *data, Handle handle) {
        auto &own = *static_cast<Carried *>(data);
        guarded([&] { own.work(handle); }, [&](auto...) { own.thrown = std::current_exception(); });
    }
    void finish(isojit_status status) const {
        thrown ? std::rethrow_exception(thrown) : check(status);
    }
};

} // namespace detail

// One attempt at a task. Once that is cancelled, the calls that report or ask throw. Let that pass,
// as you would a query's refusal: the job then fails in the right way.
class Job {
   public:
    explicit Job(isojit_job handle) : handle_(handle) {
        check(isojit_job_describe(handle, &info_));
    }

    const isojit_job_info &info() const noexcept { return info_; }
    std::string_view name() const noexcept { return {info_.name, info_.name_length}; }
    std::string_view request() const noexcept {
        return detail::view(info_.request, info_.request_length);
    }
    bool wants_dumps() const noexcept { return (info_.flags & ISOJIT_JOB_WANTS_DUMPS) != 0; }

    void check_cancelled() const { check(isojit_job_check_cancelled(handle_)); }
    // The answer lasts until the next query.
    std::string_view query(uint32_t kind, std::string_view question) const {
        const void *answer = nullptr;
        size_t length = 0;
        check(isojit_job_query(handle_, kind, question.data(), question.size(), &answer, &length));
        return detail::view(answer, length);
    }

    void phase(std::string_view name) const {
        check(isojit_job_phase(handle_, name.data(), name.size()));
    }
    void warn(std::string_view text) const {
        check(isojit_job_warn(handle_, text.data(), text.size()));
    }
    void log(std::string_view line) const {
        check(isojit_job_log(handle_, line.data(), line.size()));
    }
    void tier_finished(isojit_stage stage, const Graph *graph = nullptr) const {
        const auto made = detail::graph_of(graph);
        check(isojit_job_tier_finished(handle_, stage, graph ? &made : nullptr));
    }

    void open_scope(std::string_view name) const {
        check(isojit_job_open_scope(handle_, name.data(), name.size(), nullptr));
    }
    void close_scope() const { check(isojit_job_close_scope(handle_)); }
    // `build(Dump)` runs only if graphs are being dumped.
    template <class Build>
    void dump(std::string_view title, Build build) const {
        auto work = [&](isojit_dump handle) { build(Dump(handle)); };
        detail::Carried<decltype(work)> carried{work, nullptr};
        carried.finish(isojit_job_dump(handle_, title.data(), title.size(),
                                       carried.template call<isojit_dump>, &carried));
    }
    // `content()` runs only in a diagnostic attempt, and gives a string.
    template <class Content>
    void attach(std::string_view name, Content content) const {
        auto work = [&](isojit_reply reply) {
            const auto &bytes = content();
            check(isojit_reply_append(reply, bytes.data(), bytes.size()));
        };
        detail::Carried<decltype(work)> carried{work, nullptr};
        carried.finish(isojit_job_attach(handle_, name.data(), name.size(),
                                         carried.template call<isojit_reply>, &carried));
    }

    void succeed(std::string_view code, const Graph *graph = nullptr,
                 const CodeInfo *info = nullptr) const {
        const auto made_graph = detail::graph_of(graph);
        const auto made_info = detail::info_of(info);
        check(isojit_job_succeed(handle_, code.data(), code.size(), graph ? &made_graph : nullptr,
                                 info ? &made_info : nullptr));
    }
    // For a fatal error handler, from which nothing can be thrown.
    [[noreturn]] void fatal(std::string_view reason) const noexcept {
        const auto error = detail::error_of(reason, nullptr);
        isojit_job_fatal(handle_, &error);
        std::terminate();
    }
    void replace_isolate() const { check(isojit_job_replace_isolate(handle_)); }

    isojit_job get() const noexcept { return handle_; }

   private:
    isojit_job handle_;
    isojit_job_info info_ = blank<isojit_job_info>();
};

namespace detail {

template <class Compile>
void compile(Compile &compiler, isojit_job handle) {
    auto work = [&] {
        try {
            Job job(handle);
            compiler(job);
        } catch (const Error &error) {
            const isojit_status status = error.status();
            if (status == ISOJIT_ERROR_REFUSED || status == ISOJIT_ERROR_REFUSED_PERMANENTLY) {
                throw Bailout(error.what(), status == ISOJIT_ERROR_REFUSED_PERMANENTLY);
            }
            // The library fails a cancelled job by itself.
            if (isojit_job_check_cancelled(handle) == ISOJIT_OK) throw;
        }
    };
    guarded(work, [&](std::string_view reason, const Bailout *bailout) {
        const auto error = error_of(reason, bailout);
        isojit_job_fail(handle, &error);
    });
}

template <class Make>
isojit_compiler compiler_of(Make make_compiler, std::string_view identity) {
    auto made = blank<isojit_compiler>();
    made.identity = identity.data();
    made.identity_length = identity.size();
    made.data = new Make(std::move(make_compiler));
    made.finalise = destroy<Make>;
    using Compile = std::invoke_result_t<Make &, std::string_view>;
    made.create = [](void *data, const void *setup, size_t length, isojit_reply reply) {
        void *state = nullptr;
        refuse_if_thrown(
            reply, [&] { state = new Compile((*static_cast<Make *>(data))(view(setup, length))); });
        return state;
    };
    made.destroy = destroy<Compile>;
    made.compile = [](void *state, isojit_job job) {
        compile(*static_cast<Compile *>(state), job);
    };
    return made;
}

} // namespace detail

// If a client started this process as an isolate, serves it and exits. Call it first in `main`.
// `make_compiler(setup)` gives the compiler: anything that can be called with a `Job &`.
template <class Make>
void serve_if_isolate(Make make_compiler, std::string_view identity = {}) {
    const auto compiler = detail::compiler_of(std::move(make_compiler), identity);
    check(isojit_serve_if_isolate(&compiler));
}

// A thread of this process, for debuggers. It survives no crash.
template <class Make>
Isolate thread_isolate(Make make_compiler, std::string_view identity = {}) {
    const auto compiler = detail::compiler_of(std::move(make_compiler), identity);
    return Isolate(make<isojit_isolate>(isojit_isolate_thread, &compiler));
}

} // namespace isojit

#endif
