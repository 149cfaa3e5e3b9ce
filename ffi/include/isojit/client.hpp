// The runtime's side: a client and its options. Include <isojit.hpp>.
#ifndef ISOJIT_CLIENT_HPP
#define ISOJIT_CLIENT_HPP

#include "task.hpp"

namespace isojit {

// A runtime's connection to its isolates. Any number of threads may use it at once. Destroying it
// cancels what is unfinished.
class Client {
   public:
    // If it throws, the task is as it was.
    Ticket submit(Task &task) const {
        if (task.log_) *task.log_ = log_;
        return Ticket(make<isojit_ticket>(isojit_client_submit, get(), task.get()), log_);
    }
    Ticket submit(Task &&task) const { return submit(task); }

    void poll() const { check(isojit_client_poll(get())); }
    int descriptor() const {
        int descriptor = -1;
        return check(isojit_client_descriptor(get(), &descriptor)), descriptor;
    }
    isojit_stats stats() const {
        auto stats = blank<isojit_stats>();
        return check(isojit_client_stats(get(), &stats)), stats;
    }
    void flush_cache() const { check(isojit_client_flush_cache(get())); }
    void shutdown(Duration drain = Duration::zero()) const {
        check(isojit_client_shutdown(get(), nanoseconds(drain)));
    }

    isojit_client *get() const noexcept { return client_.get(); }

   private:
    friend class Builder;
    Client(Owned<isojit_client> client, std::shared_ptr<detail::Log> log)
        : client_(std::move(client)), log_(std::move(log)) {}

    Owned<isojit_client> client_;
    std::shared_ptr<detail::Log> log_;
};

// A client's options.
class Builder {
   public:
    explicit Builder(const Isolate &isolate)
        : builder_(make<isojit_builder>(isojit_builder_new, isolate.get())) {}

    Builder &set(isojit_option option, uint64_t value) {
        return did(isojit_builder_set(get(), option, value));
    }
    Builder &set(isojit_option option, Duration time) { return set(option, nanoseconds(time)); }
    Builder &setup(std::string_view bytes) {
        return did(isojit_builder_setup(get(), bytes.data(), bytes.size()));
    }
    Builder &identity(std::string_view name) {
        return did(isojit_builder_identity(get(), name.data(), name.size()));
    }
    Builder &diagnostics(std::string_view folder) {
        return did(isojit_builder_diagnostics(get(), folder.data(), folder.size()));
    }
    // `rest` has the other options, if any.
    Builder &cache(std::string_view folder, isojit_cache rest = blank<isojit_cache>()) {
        rest.folder = folder.data(), rest.folder_length = folder.size();
        return did(isojit_builder_cache(get(), &rest));
    }
    Builder &dump_filter(std::string_view glob) {
        return did(isojit_builder_dump_filter(get(), glob.data(), glob.size()));
    }
    Builder &sandbox_read(std::string_view path) {
        return did(isojit_builder_sandbox_read(get(), path.data(), path.size()));
    }
    Builder &sandbox_env(std::string_view name) {
        return did(isojit_builder_sandbox_env(get(), name.data(), name.size()));
    }
    Builder &sandbox(isojit_sandbox sandbox) { return did(isojit_builder_sandbox(get(), sandbox)); }
    Builder &on_failure(isojit_failure_action action) {
        return did(isojit_builder_on_failure(get(), action));
    }
    Builder &trace(int descriptor) { return did(isojit_builder_trace(get(), descriptor)); }
    Builder &dump(std::string_view folder, isojit_dump_format format) {
        return did(isojit_builder_dump(get(), folder.data(), folder.size(), format));
    }
    Builder &crash_at(std::string_view name, isojit_fault fault, bool once = false) {
        return did(isojit_builder_crash_at(get(), name.data(), name.size(), fault, once));
    }

    // `events` and `flags` are those of `isojit_listener`.
    Builder &listener(Listener listener, uint32_t events = 0, uint32_t flags = 0) {
        auto made = detail::listener_of(std::move(listener), std::make_shared<SharedLog>(log_),
                                        events, flags);
        return did(isojit_builder_listener(get(), &made));
    }
    // Without it the library says nothing, and callbacks' exceptions go to standard error.
    Builder &log(Logger logger) {
        did(isojit_builder_log(get(), detail::Log::call, new SharedLog(log_),
                               detail::destroy<SharedLog>));
        return log_->logger = std::move(logger), *this;
    }
    Builder &output(std::function<void(std::string_view)> sink) {
        using Data = std::pair<std::function<void(std::string_view)>, SharedLog>;
        auto call = [](void *data, const char *bytes, size_t length) {
            Data &own = *static_cast<Data *>(data);
            own.second->if_thrown("the output's callback", [&] { own.first({bytes, length}); });
        };
        return did(isojit_builder_output(get(), call, new Data(std::move(sink), log_),
                                         detail::destroy<Data>));
    }

    // The builder is spent, whether or not this throws.
    Client start() { return Client(make<isojit_client>(isojit_client_start, get()), log_); }

    isojit_builder *get() const noexcept { return builder_.get(); }

   private:
    using SharedLog = std::shared_ptr<detail::Log>;
    Builder &did(isojit_status status) { return check(status), *this; }

    Owned<isojit_builder> builder_;
    SharedLog log_ = std::make_shared<detail::Log>();
};

} // namespace isojit

#endif
