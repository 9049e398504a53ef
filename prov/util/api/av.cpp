// fi_av(3).
#include <bit>
#include <charconv>

#include "api/objects.hpp"
#include "base/identity.hpp"
#include "info/hints.hpp"

namespace weft::api {
namespace {

std::string scheme() { return text("{}://", identity.provider.name); }

std::string to_text(const void* address) {
  std::string result = scheme();
  for (std::size_t i = 0; i < sizeof(Address); ++i)
    result += text("{:02x}", static_cast<const unsigned char*>(address)[i]);
  return result;
}

/// Text that to_text() did not make gives an address that is not valid.
Address from_text(std::string_view words) {
  std::array<unsigned char, sizeof(Address)> bytes{};
  const std::string prefix = scheme();
  if (words.starts_with(prefix) && words.size() == prefix.size() + 2 * bytes.size()) {
    const char* digits = words.data() + prefix.size();
    for (unsigned char& byte : bytes) {
      std::from_chars(digits, digits + 2, byte, 16);
      digits += 2;
    }
  }
  return std::bit_cast<Address>(bytes);
}

int insert(fid_av* handle, const void* addresses, std::size_t count, fi_addr_t* indexes, std::uint64_t flags,
           void* context) noexcept {
  return guarded([&] {
    Av& av = *static_cast<Av*>(handle);
    av.require_own();
    require_flags(flags, FI_MORE | (av.reports_insertions ? 0 : FI_SYNC_ERR));
    if (count > limits::kAddresses)
      refuse(FI_EINVAL, "an address vector holds at most {} addresses", limits::kAddresses);
    if (av.reports_insertions && !av.events)
      refuse(FI_ENOEQ, "an address vector with FI_EVENT needs an event queue");
    if (count != 0) required(static_cast<const std::byte*>(addresses), "addr");
    int* const errors =
        (flags & FI_SYNC_ERR) != 0 ? &required(static_cast<int*>(context), "context") : nullptr;

    std::uint64_t inserted = 0;
    for (std::size_t i = 0; i < count; ++i) {
      Address address;
      std::memcpy(&address, static_cast<const std::byte*>(addresses) + i * sizeof address, sizeof address);
      fi_addr_t index = FI_ADDR_NOTAVAIL;
      const int error = -guarded([&] { index = av.addresses.insert(address); });
      inserted += error == 0 ? 1 : 0;
      if (indexes != nullptr) indexes[i] = index;
      if (errors != nullptr) errors[i] = error;
      if (error != 0 && av.reports_insertions)
        (*av.events)->queue.push_failure({&av.fid, context, i, error, error});
    }
    if (!av.reports_insertions) return static_cast<int>(inserted);
    const fi_eq_entry event{&av.fid, context, inserted};
    (*av.events)->queue.push(FI_AV_COMPLETE, std::as_bytes(std::span(&event, 1)));
    return 0;
  });
}

/// An endpoint has no host name or port, so the node is what fi_av_straddr gave.
int insert_service(fid_av* av, const char* node, const char* /*service*/, fi_addr_t* index,
                   std::uint64_t flags, void* context) noexcept {
  return guarded([&] {
    const Address address = from_text(&required(node, "node"));
    return insert(av, &address, 1, index, flags, context);
  });
}

int insert_symmetric(fid_av* av, const char* node, std::size_t nodes, const char* service,
                     std::size_t services, fi_addr_t* indexes, std::uint64_t flags, void* context) noexcept {
  return guarded([&] {
    if (nodes != 1 || services > 1)
      refuse(FI_EINVAL, "addresses are random, so one does not lead to the next");
    return insert_service(av, node, service, indexes, flags, context);
  });
}

int remove(fid_av* handle, fi_addr_t* indexes, std::size_t count, std::uint64_t flags) noexcept {
  return guarded([&] {
    Av& av = *static_cast<Av*>(handle);
    av.require_own();
    require_flags(flags, 0);
    int result = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const fi_addr_t index = (&required(indexes, "fi_addr"))[i];
      result = std::min(result, guarded([&] { av.addresses.remove(index); }));
    }
    return result;
  });
}

int look_up(fid_av* av, fi_addr_t index, void* buffer, std::size_t* size) noexcept {
  return guarded([&] {
    const Address address = static_cast<Av*>(av)->addresses.at(index);
    const std::size_t room = std::min(required(size, "addrlen"), sizeof address);
    if (room != 0) std::memcpy(&required(static_cast<std::byte*>(buffer), "addr"), &address, room);
    *size = sizeof address;
  });
}

const char* describe(fid_av* /*av*/, const void* address, char* buffer, std::size_t* size) noexcept {
  const int result = guarded([&] {
    const std::string words = to_text(&required(static_cast<const std::byte*>(address), "addr"));
    copy_text(words.c_str(), buffer, required(size, "len"));
    *size = words.size() + 1;
  });
  return result == 0 ? buffer : nullptr;
}

int bind_to_av(fid* object, fid* other, std::uint64_t flags) noexcept {
  return guarded([&] {
    require_flags(flags, 0);
    if (from<Av>(object).events) refuse(FI_EINVAL, "the address vector has an event queue already");
    from<Av>(object).events.emplace(event_queue(other));
  });
}

constinit fi_ops_av av_ops{sizeof(fi_ops_av), insert,   insert_service, insert_symmetric, remove,
                           look_up,           describe, kUnsupported};

}  // namespace

constinit fi_ops av_object_ops = object_ops<Av>(bind_to_av);

int open_av(fid_domain* domain, fi_av_attr* attributes, fid_av** result, void* context) noexcept {
  return guarded([&] {
    if (required(attributes, "attr").name != nullptr)
      refuse(FI_ENOSYS, "address vectors cannot be shared by name");
    require_flags(attributes->flags, FI_EVENT | FI_SYMMETRIC);
    const std::uint32_t type = number_in(attributes->type);
    if (type > FI_AV_TABLE) refuse(FI_EINVAL, "there is no address vector type {}", type);
    if (type == FI_AV_UNSPEC) attributes->type = FI_AV_TABLE;
    required(result, "av");
    auto* const av = new Av(static_cast<Domain&>(*domain));
    av->reports_insertions = (attributes->flags & FI_EVENT) != 0;
    *result = av;
    **result = {{FI_CLASS_AV, context, &av_object_ops}, &av_ops};
  });
}

}  // namespace weft::api
