// A task, what its callbacks see, and its ticket. Include <isojit.hpp>.
#ifndef ISOJIT_TASK_HPP
#define ISOJIT_TASK_HPP

#include <atomic>
#include <cstdio>
#include <functional>
#include <optional>
#include <vector>

#include "common.hpp"

namespace isojit {

using Logger = std::function<void(isojit_log_level, std::string_view)>;

namespace detail {

// A client's logger, for its own messages and for exceptions that have nobody else to go to.
struct Log {
    Logger logger;

    void write(isojit_log_level level, std::string_view message) const {
        auto print = [](std::string_view text, const Bailout *) {
            std::fprintf(stderr, "isojit: %.*s\n", static_cast<int>(text.size()), text.data());
        };
        guarded([&] { logger ? logger(level, message) : print(message, nullptr); }, print);
    }

    template <class Work>
    void if_thrown(const char *who, Work &&work) const {
        guarded(work, [&](std::string_view text, const Bailout *) {
            write(ISOJIT_LOG_ERROR, std::string(who).append(" threw: ").append(text));
        });
    }

    static void call(void *log, isojit_log_level level, const char *message, size_t length) {
        (*static_cast<std::shared_ptr<Log> *>(log))->write(level, {message, length});
    }
};

// Far from the numbers that C code in the same program would choose.
inline std::atomic<uint32_t> next_type_id{0xc0000000};

template <class T>
uint32_t type_id() {
    static const uint32_t id = next_type_id++;
    return id;
}

inline std::vector<std::string_view> views(const isojit_string *strings, size_t count) {
    std::vector<std::string_view> all(count);
    for (size_t i = 0; i < count; i++) all[i] = {strings[i].text, strings[i].length};
    return all;
}

} // namespace detail

// A task, at the moment of one callback. It and all that it gives are valid until that returns.
class Compilation {
   public:
    explicit Compilation(isojit_compilation handle) noexcept : handle_(handle) {}

    isojit_compilation_info info() const {
        auto info = blank<isojit_compilation_info>();
        return check(isojit_compilation_describe(handle_, &info)), info;
    }
    std::string_view name() const {
        auto facts = info();
        return {facts.name, facts.name_length};
    }
    std::vector<std::string_view> node_types(
        const isojit_event &event, isojit_name_form form = ISOJIT_NAME_FORM_SIMPLE) const {
        const isojit_string *strings = nullptr;
        size_t count = 0;
        check(isojit_compilation_node_types(handle_, event.graph, form, &strings, &count));
        return detail::views(strings, count);
    }
    std::vector<std::string_view> infopoints(const isojit_result_data &result) const {
        const isojit_string *strings = nullptr;
        size_t count = 0;
        check(isojit_compilation_infopoints(handle_, result.handle, &strings, &count));
        return detail::views(strings, count);
    }
    std::string_view trace(const isojit_failure &failure) const {
        const char *text = nullptr;
        size_t length = 0;
        check(isojit_compilation_trace(handle_, failure.trace, &text, &length));
        return {text, length};
    }

    // The object is destroyed after the task's last event.
    template <class T>
    isojit_client_handle lend(T object) const {
        isojit_client_handle lent{};
        check(isojit_compilation_lend(handle_, detail::type_id<T>(), new T(std::move(object)),
                                      detail::destroy<T>, &lent));
        return lent;
    }
    // It throws unless a `T` was lent to this task under that handle.
    template <class T>
    T &resolve(isojit_client_handle lent) const {
        void *object = nullptr;
        check(isojit_compilation_resolve(handle_, lent, detail::type_id<T>(), &object));
        return *static_cast<T *>(object);
    }

    isojit_compilation get() const noexcept { return handle_; }

   private:
    isojit_compilation handle_;
};

using Listener = std::function<void(Compilation, const isojit_event &)>;

namespace detail {

// A task learns its client's log when it is submitted.
using LateLog = std::shared_ptr<std::shared_ptr<Log>>;

inline isojit_listener listener_of(Listener listener, LateLog log, uint32_t events,
                                   uint32_t flags) {
    using Data = std::pair<Listener, LateLog>;
    auto made = blank<isojit_listener>();
    made.events = events;
    made.flags = flags;
    made.data = new Data(std::move(listener), std::move(log));
    made.finalise = destroy<Data>;
    made.on_event = [](void *data, isojit_compilation compilation, const isojit_event *event) {
        Data &own = *static_cast<Data *>(data);
        (*own.second)->if_thrown("a listener", [&] {
            own.first(Compilation(compilation), *event);
        });
    };
    return made;
}

} // namespace detail

// Something to compile.
class Task {
   public:
    using Query = std::function<std::string(Compilation, uint32_t kind, std::string_view question)>;
    using Install = std::function<void(Compilation, std::string_view code)>;

    Task(std::string_view name, std::string_view request)
        : task_(make<isojit_task>(isojit_task_new, name.data(), name.size(), request.data(),
                                  request.size())) {}

    Task &append(std::string_view request) {
        return did(isojit_task_append(get(), request.data(), request.size()));
    }
    Task &tier(uint32_t tier) { return did(isojit_task_tier(get(), tier)); }
    Task &priority(int32_t priority) { return did(isojit_task_priority(get(), priority)); }
    Task &deadline(Duration time) { return did(isojit_task_deadline(get(), nanoseconds(time))); }
    Task &cpu_limit(Duration time) { return did(isojit_task_cpu_limit(get(), nanoseconds(time))); }
    Task &memory_limit(uint64_t bytes) { return did(isojit_task_memory_limit(get(), bytes)); }

    Task &cache(isojit_cache_use how) { return did(isojit_task_cache(get(), how)); }
    Task &cache_salt(std::string_view salt) {
        return did(isojit_task_cache_salt(get(), salt.data(), salt.size()));
    }

    // Answers the compiler's queries, and installs its code. Either may be empty.
    Task &compilable(Query query, Install install = nullptr) {
        using Data = std::pair<Query, Install>;
        auto made = blank<isojit_compilable>();
        if (query) {
            made.query = [](void *data, isojit_compilation compilation, uint32_t kind,
                            const void *question, size_t length, isojit_reply reply) {
                detail::refuse_if_thrown(reply, [&] {
                    auto answer = static_cast<Data *>(data)->first(Compilation(compilation), kind,
                                                                   detail::view(question, length));
                    check(isojit_reply_append(reply, answer.data(), answer.size()));
                });
            };
        }
        if (install) {
            made.install = [](void *data, isojit_compilation compilation, const isojit_code *code,
                              isojit_reply reply) {
                detail::refuse_if_thrown(reply, [&] {
                    static_cast<Data *>(data)->second(Compilation(compilation),
                                                      detail::view(code->bytes, code->length));
                });
            };
        }
        made.data = new Data(std::move(query), std::move(install));
        made.finalise = detail::destroy<Data>;
        return did(isojit_task_compilable(get(), &made));
    }

    // `events` and `flags` are those of `isojit_listener`.
    Task &listener(Listener listener, uint32_t events = 0, uint32_t flags = 0) {
        if (!log_)
            log_ = std::make_shared<detail::LateLog::element_type>(std::make_shared<detail::Log>());
        auto made = detail::listener_of(std::move(listener), log_, events, flags);
        return did(isojit_task_listener(get(), &made));
    }

    // The object is destroyed after the task's last event.
    template <class T>
    isojit_client_handle lend(T object) {
        isojit_client_handle lent{};
        check(isojit_task_lend(get(), detail::type_id<T>(), new T(std::move(object)),
                               detail::destroy<T>, &lent));
        return lent;
    }

    isojit_task *get() const noexcept { return task_.get(); }

   private:
    friend class Client;
    Task &did(isojit_status status) { return check(status), *this; }

    Owned<isojit_task> task_;
    detail::LateLog log_;
};

class Ticket;

// A ticket that someone else owns. What it gives lasts as long as that does.
class TicketView {
   public:
    explicit TicketView(const isojit_ticket *ticket) noexcept : ticket_(ticket) {}
    TicketView(const Ticket &&) = delete;

    uint64_t id() const noexcept { return isojit_ticket_id(ticket_); }

    // Gives the code, or throws the failure. After `timeout` the error's status is
    // `ISOJIT_ERROR_PENDING`.
    std::string_view wait(Duration timeout = Duration::max()) const {
        auto code = blank<isojit_code>();
        check(isojit_ticket_wait(ticket_, nanoseconds(timeout), &code));
        return detail::view(code.bytes, code.length);
    }
    // Like `wait`, but it never blocks, so callbacks may use it. It is empty while the task goes
    // on.
    std::optional<std::string_view> code() const {
        auto code = blank<isojit_code>();
        isojit_status status = isojit_ticket_check(ticket_, &code);
        if (status == ISOJIT_ERROR_PENDING) return std::nullopt;
        return check(status), detail::view(code.bytes, code.length);
    }
    // It is empty unless the task has started and failed.
    std::optional<isojit_failure> failure() const noexcept {
        auto failure = blank<isojit_failure>();
        if (isojit_ticket_failure(ticket_, &failure) != ISOJIT_OK) return std::nullopt;
        return failure;
    }
    isojit_summary summary() const {
        auto summary = blank<isojit_summary>();
        return check(isojit_ticket_summary(ticket_, &summary)), summary;
    }

    // Each says whether it came in time.
    bool cancel() const { return is_done(isojit_ticket_cancel); }
    bool cancel_now() const { return is_done(isojit_ticket_cancel_now); }
    bool set_priority(int32_t priority) const {
        return is_done(isojit_ticket_set_priority, priority);
    }

    const isojit_ticket *get() const noexcept { return ticket_; }

   private:
    template <class Call, class... Arguments>
    bool is_done(Call call, Arguments... arguments) const {
        uint32_t done = 0;
        return check(call(ticket_, arguments..., &done)), done != 0;
    }

    const isojit_ticket *ticket_;
};

// A submitted task. Destroying the ticket lets the task run on.
class Ticket : public TicketView {
   public:
    std::string_view wait(Duration timeout = Duration::max()) const & {
        return TicketView::wait(timeout);
    }
    // The code would not outlast a temporary ticket, so it is copied.
    std::string wait(Duration timeout = Duration::max()) && {
        return std::string(TicketView::wait(timeout));
    }
    // These point into the ticket too.
    auto code() const & { return TicketView::code(); }
    auto failure() const & noexcept { return TicketView::failure(); }
    auto summary() const & { return TicketView::summary(); }
    void code() const && = delete;
    void failure() const && = delete;
    void summary() const && = delete;

    void on_resolved(std::function<void(TicketView)> resolved) const {
        using Data = std::pair<std::function<void(TicketView)>, std::shared_ptr<detail::Log>>;
        auto call = [](void *data, const isojit_ticket *ticket) {
            Data &own = *static_cast<Data *>(data);
            own.second->if_thrown("a ticket's callback", [&] { own.first(TicketView(ticket)); });
        };
        check(isojit_ticket_on_resolved(get(), call, new Data(std::move(resolved), log_),
                                        detail::destroy<Data>));
    }

   private:
    friend class Client;
    Ticket(Owned<isojit_ticket> ticket, std::shared_ptr<detail::Log> log)
        : TicketView(ticket.get()), owned_(std::move(ticket)), log_(std::move(log)) {}

    Owned<isojit_ticket> owned_;
    std::shared_ptr<detail::Log> log_;
};

} // namespace isojit

#endif
