// What every entry point from C needs.
#pragma once

#include <rdma/fabric.h>

#include <atomic>
#include <cstdint>
#include <type_traits>

#include "base/process.hpp"
#include "base/text.hpp"

namespace weft::api {

/// Logs the exception that is being handled, and returns its negative code.
[[gnu::cold]] int report_exception() noexcept;

/// Runs `body`. One that returns nothing gives 0.
template <typename Body>
[[gnu::always_inline]] inline auto guarded(Body body) noexcept {
  if constexpr (std::is_void_v<decltype(body())>) {
    return guarded([&] {
      body();
      return 0;
    });
  } else {
    try {
      return body();
    } catch (const std::exception&) {
      return static_cast<decltype(body())>(report_exception());
    }
  }
}

template <typename T>
T& required(T* argument, const char* name) {
  if (argument == nullptr) [[unlikely]]
    refuse(FI_EINVAL, "{} is null", name);
  return *argument;
}

inline void require_flags(std::uint64_t flags, std::uint64_t allowed) {
  if ((flags & ~allowed) != 0) [[unlikely]]
    refuse(FI_EBADFLAGS, "this call does not take flags {:#x}", flags & ~allowed);
}

/// Stands in an ops table for any call that the provider lacks.
struct Unsupported {
  template <typename Result, typename... Args>
  using Function = Result (*)(Args...);

  template <typename Result, typename... Args>
  constexpr operator Function<Result, Args...>() const noexcept {
    return [](Args...) -> Result {
      log_line(LogLevel::warn, "the provider does not support this call");
      return -FI_ENOSYS;
    };
  }
};
inline constexpr Unsupported kUnsupported;

/// An object that may not close while others use it.
class Object {
 public:
  /// A fork child must not touch what it inherited: threads and descriptors are gone, and locks may be held.
  void require_own() const;
  void require_closable(std::size_t other_users = 0) const;

 private:
  template <typename>
  friend class Use;

  std::atomic<std::size_t> users_{0};
  const std::uint32_t generation_ = fork_generation();
};

/// Keeps an Object open.
template <typename T>
class Use {
 public:
  explicit Use(T& object) : object_(&object) {
    object.require_own();
    ++static_cast<Object*>(object_)->users_;
  }
  Use(const Use& other) noexcept : object_(other.object_) { ++static_cast<Object*>(object_)->users_; }
  Use& operator=(const Use&) = delete;
  ~Use() { --static_cast<Object*>(object_)->users_; }

  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }

 private:
  T* const object_;
};

/// `Handle` derives from the libfabric struct that begins with this fid, and names it `Fid`.
template <typename Handle>
Handle& from(fid* object) noexcept {
  return static_cast<Handle&>(*reinterpret_cast<typename Handle::Fid*>(object));
}

template <typename Handle>
int close_object(fid* object) noexcept {
  return guarded([&] {
    from<Handle>(object).require_closable();
    delete &from<Handle>(object);
  });
}

template <typename Handle>
constexpr fi_ops object_ops(decltype(fi_ops::bind) bind = kUnsupported,
                            decltype(fi_ops::control) control = kUnsupported,
                            decltype(fi_ops::ops_open) ops_open = kUnsupported) {
  return {.size = sizeof(fi_ops),
          .close = close_object<Handle>,
          .bind = bind,
          .control = control,
          .ops_open = ops_open};
}

}  // namespace weft::api
