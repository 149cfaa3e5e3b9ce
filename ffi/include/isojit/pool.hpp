// Running a pool inside this process. Include <isojit.hpp>.
#ifndef ISOJIT_POOL_HPP
#define ISOJIT_POOL_HPP

#include "task.hpp"

namespace isojit {

// Destroying it ends its isolates.
class Pool {
   public:
    explicit Pool(Owned<isojit_pool> pool) : pool_(std::move(pool)) {}

    std::string status_json() const {
        std::optional<std::string> json;
        auto keep = [](void *place, const char *text, size_t length) {
            detail::guarded([&] { static_cast<decltype(json) *>(place)->emplace(text, length); },
                            [](auto...) {});
        };
        check(isojit_pool_status_json(get(), keep, &json));
        if (!json) throw std::bad_alloc();
        return *json;
    }
    void shutdown(Duration drain = Duration::zero()) const {
        check(isojit_pool_shutdown(get(), nanoseconds(drain)));
    }

    isojit_pool *get() const noexcept { return pool_.get(); }

   private:
    Owned<isojit_pool> pool_;
};

// A pool's options.
class PoolBuilder {
   public:
    PoolBuilder(std::string_view socket, const Isolate &isolate)
        : builder_(make<isojit_pool_builder>(isojit_pool_builder_new, socket.data(), socket.size(),
                                             isolate.get())) {}

    PoolBuilder &set(isojit_pool_option option, uint64_t value) {
        return did(isojit_pool_builder_set(get(), option, value));
    }
    PoolBuilder &set(isojit_pool_option option, Duration time) {
        return set(option, nanoseconds(time));
    }
    PoolBuilder &setup(std::string_view bytes) {
        return did(isojit_pool_builder_setup(get(), bytes.data(), bytes.size()));
    }
    PoolBuilder &sandbox_read(std::string_view path) {
        return did(isojit_pool_builder_sandbox_read(get(), path.data(), path.size()));
    }
    PoolBuilder &sandbox_env(std::string_view name) {
        return did(isojit_pool_builder_sandbox_env(get(), name.data(), name.size()));
    }
    PoolBuilder &sandbox(isojit_sandbox sandbox) {
        return did(isojit_pool_builder_sandbox(get(), sandbox));
    }
    PoolBuilder &allow_user(uint32_t user) {
        return did(isojit_pool_builder_allow_user(get(), user));
    }
    PoolBuilder &log(Logger logger) {
        using Data = std::shared_ptr<detail::Log>;
        auto log = std::make_shared<detail::Log>(detail::Log{std::move(logger)});
        return did(isojit_pool_builder_log(get(), detail::Log::call, new Data(std::move(log)),
                                           detail::destroy<Data>));
    }

    // The builder is spent, whether or not this throws.
    Pool start() { return Pool(make<isojit_pool>(isojit_pool_start, get())); }

    isojit_pool_builder *get() const noexcept { return builder_.get(); }

   private:
    PoolBuilder &did(isojit_status status) { return check(status), *this; }

    Owned<isojit_pool_builder> builder_;
};

} // namespace isojit

#endif
