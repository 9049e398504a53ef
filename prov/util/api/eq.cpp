// fi_eq(3).
#include "api/objects.hpp"

namespace weft::api {
namespace {

ssize_t read(fid_eq* eq, std::uint32_t* event, void* buffer, std::size_t size, std::uint64_t flags) noexcept {
  return guarded([&] {
    require_flags(flags, FI_PEEK);
    if (size != 0) required(static_cast<std::byte*>(buffer), "buf");
    std::uint32_t unwanted = 0;
    return static_cast<Eq*>(eq)->queue.read(event != nullptr ? *event : unwanted,
                                            {static_cast<std::byte*>(buffer), size}, flags != 0);
  });
}

ssize_t read_failure(fid_eq* eq, fi_eq_err_entry* failure, std::uint64_t flags) noexcept {
  return guarded([&] {
    return static_cast<Eq*>(eq)->queue.read_failure(required(failure, "buf"), (flags & FI_PEEK) != 0);
  });
}

ssize_t write(fid_eq* eq, std::uint32_t event, const void* buffer, std::size_t size,
              std::uint64_t /*flags*/) noexcept {
  return guarded([&] {
    static_cast<Eq*>(eq)->queue.push(event, {&required(static_cast<const std::byte*>(buffer), "buf"), size});
    return static_cast<ssize_t>(size);
  });
}

ssize_t wait_and_read(fid_eq* handle, std::uint32_t* event, void* buffer, std::size_t size, int timeout,
                      std::uint64_t flags) noexcept {
  return guarded([&] {
    Eq& eq = *static_cast<Eq*>(handle);
    eq.require_own();
    eq.wait.require_waitable();
    ssize_t result = -FI_EAGAIN;
    eq.queue.wait(timeout, [&] {
      if (result == -FI_EAGAIN) result = read(handle, event, buffer, size, flags);
      return result != -FI_EAGAIN;
    });
    return result;
  });
}

const char* describe(fid_eq* /*eq*/, int error, const void* /*data*/, char* buffer,
                     std::size_t size) noexcept {
  return copy_text(fi_strerror(error), buffer, size);
}

int control_eq(fid* object, int command, void* argument) noexcept {
  return guarded([&] { from<Eq>(object).wait.control(from<Eq>(object).queue, command, argument); });
}

constinit fi_ops eq_object_ops = object_ops<Eq>(kUnsupported, control_eq);
constinit fi_ops_eq eq_ops{sizeof(fi_ops_eq), read, read_failure, write, wait_and_read, describe};

}  // namespace

Eq& event_queue(fid* object) {
  if (required(object, "the fid").ops != &eq_object_ops)
    refuse(FI_EINVAL, "this call cannot take an object of class {}", object->fclass);
  return from<Eq>(object);
}

bool may_sleep(Eq& eq) {
  eq.wait.require_waitable();
  return eq.queue.prepare_to_sleep([&] { return !eq.queue.empty(); });
}

int open_eq(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** result, void* context) noexcept {
  return guarded([&] {
    require_flags(required(attributes, "attr").flags, FI_WRITE | FI_AFFINITY);
    required(result, "eq");
    *result = new Eq(static_cast<Fabric&>(*fabric), *attributes);
    **result = {{FI_CLASS_EQ, context, &eq_object_ops}, &eq_ops};
  });
}

}  // namespace weft::api
