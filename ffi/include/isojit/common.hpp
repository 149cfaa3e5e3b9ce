// What both sides use: errors, ownership, and where compilers run. Include <isojit.hpp>.
#ifndef ISOJIT_COMMON_HPP
#define ISOJIT_COMMON_HPP

#include <isojit.h>

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

namespace isojit {

// A call of the library has failed.
class Error : public std::runtime_error {
   public:
    Error(isojit_status status, const std::string &message)
        : std::runtime_error(message), status_(status) {}
    isojit_status status() const noexcept { return status_; }

   private:
    isojit_status status_;
};

// Throw it to decline: from a compiler, a query or an install. A permanent one would happen again.
class Bailout : public std::runtime_error {
   public:
    explicit Bailout(const std::string &reason, bool permanent = false)
        : std::runtime_error(reason), permanent_(permanent) {}
    bool is_permanent() const noexcept { return permanent_; }

   private:
    bool permanent_;
};

// Throws unless a call of the C interface has succeeded.
inline void check(isojit_status status) {
    if (status == ISOJIT_OK) return;
    size_t length = 0;
    const char *message = isojit_error_message(&length);
    throw Error(status, std::string(message, length));
}

// A struct of the C interface, zeroed and with its size set.
template <class Struct>
Struct blank() noexcept {
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

// A time as the C interface takes it. `Duration::max()` is no limit.
using Duration = std::chrono::nanoseconds;
inline uint64_t nanoseconds(Duration time) noexcept {
    if (time == Duration::max()) return ISOJIT_UNLIMITED;
    return time.count() < 0 ? 0 : static_cast<uint64_t>(time.count());
}

struct Free {
    void operator()(isojit_builder *object) const noexcept { isojit_builder_free(object); }
    void operator()(isojit_client *object) const noexcept { isojit_client_free(object); }
    void operator()(isojit_event_log *object) const noexcept { isojit_event_log_free(object); }
    void operator()(isojit_isolate *object) const noexcept { isojit_isolate_free(object); }
    void operator()(isojit_pool *object) const noexcept { isojit_pool_free(object); }
    void operator()(isojit_pool_builder *object) const noexcept {
        isojit_pool_builder_free(object);
    }
    void operator()(isojit_profile *object) const noexcept { isojit_profile_free(object); }
    void operator()(isojit_profile_store *object) const noexcept {
        isojit_profile_store_free(object);
    }
    void operator()(isojit_replay *object) const noexcept { isojit_replay_free(object); }
    void operator()(isojit_statistics *object) const noexcept { isojit_statistics_free(object); }
    void operator()(isojit_task *object) const noexcept { isojit_task_free(object); }
    void operator()(isojit_ticket *object) const noexcept { isojit_ticket_free(object); }
    void operator()(isojit_view *object) const noexcept { isojit_view_free(object); }
};

// Owns any object of the C interface.
template <class Object>
using Owned = std::unique_ptr<Object, Free>;

// Calls a function of the C interface whose last parameter takes a new object.
template <class Object, class Make, class... Arguments>
Owned<Object> make(Make make_object, Arguments... arguments) {
    Object *object = nullptr;
    check(make_object(arguments..., &object));
    return Owned<Object>(object);
}

namespace detail {

template <class T>
void destroy(void *data) noexcept {
    delete static_cast<T *>(data);
}

// No exception may cross into the library. `failed` gets its text, and the bailout if it is one.
template <class Work, class Failed>
void guarded(Work &&work, Failed &&failed) {
    try {
        work();
#ifdef __GLIBCXX__
    } catch (abi::__forced_unwind &) {
        throw; // The thread is exiting, which cannot be caught.
#endif
    } catch (const Bailout &bailout) {
        failed(std::string_view(bailout.what()), &bailout);
    } catch (const std::exception &error) {
        failed(std::string_view(error.what()), static_cast<const Bailout *>(nullptr));
    } catch (...) {
        failed(std::string_view("an exception that is no std::exception"),
               static_cast<const Bailout *>(nullptr));
    }
}

template <class Work>
void refuse_if_thrown(isojit_reply reply, Work &&work) {
    guarded(work, [&](std::string_view reason, const Bailout *bailout) {
        isojit_reply_refuse(reply, bailout && bailout->is_permanent(), reason.data(),
                            reason.size());
    });
}

inline std::string_view view(const void *bytes, size_t length) noexcept {
    return {static_cast<const char *>(bytes), length};
}

} // namespace detail

// Where compilers run.
class Isolate {
   public:
    explicit Isolate(Owned<isojit_isolate> isolate) : isolate_(std::move(isolate)) {}

    static Isolate current_exe() {
        return Isolate(make<isojit_isolate>(isojit_isolate_current_exe));
    }
    static Isolate command(std::string_view program) {
        return Isolate(
            make<isojit_isolate>(isojit_isolate_command, program.data(), program.size()));
    }
    static Isolate pool(std::string_view socket) {
        return Isolate(make<isojit_isolate>(isojit_isolate_pool, socket.data(), socket.size()));
    }

    Isolate &arg(std::string_view argument) {
        return did(isojit_isolate_arg(get(), argument.data(), argument.size()));
    }
    Isolate &env(std::string_view name, std::string_view value) {
        return did(isojit_isolate_env(get(), name.data(), name.size(), value.data(), value.size()));
    }
    Isolate &current_dir(std::string_view path) {
        return did(isojit_isolate_current_dir(get(), path.data(), path.size()));
    }
    Isolate &pool_user(uint32_t user) { return did(isojit_isolate_pool_user(get(), user)); }
    Isolate &fall_back_to(const Isolate &own) {
        return did(isojit_isolate_fall_back_to(get(), own.get()));
    }

    isojit_isolate *get() const noexcept { return isolate_.get(); }

   private:
    Isolate &did(isojit_status status) { return check(status), *this; }

    Owned<isojit_isolate> isolate_;
};

} // namespace isojit

#endif
