// fi_cq(3).
#include "api/objects.hpp"
#include "info/hints.hpp"

namespace weft::api {
namespace {

template <typename Entry, bool kShared>
[[gnu::always_inline]] inline ssize_t read_entries(fid_cq* cq, void* entries, std::size_t count,
                                                   fi_addr_t* sources) noexcept {
  if (entries == nullptr && count != 0) [[unlikely]] {
    log_line(LogLevel::warn, "buf is null");
    return -FI_EINVAL;
  }
  return static_cast<Cq*>(cq)->queue.read<Entry, kShared, Endpoint>(static_cast<Entry*>(entries), count,
                                                                    sources);
}

template <typename Entry, bool kShared>
ssize_t read(fid_cq* cq, void* entries, std::size_t count) noexcept {
  return read_entries<Entry, kShared>(cq, entries, count, nullptr);
}

template <typename Entry, bool kShared>
ssize_t read_from(fid_cq* cq, void* entries, std::size_t count, fi_addr_t* sources) noexcept {
  return read_entries<Entry, kShared>(cq, entries, count, sources);
}

/// A threshold is only a hint, so the first entry ends the wait.
ssize_t wait_and_read_from(fid_cq* handle, void* entries, std::size_t count, fi_addr_t* sources,
                           const void* /*threshold*/, int timeout) noexcept {
  return guarded([&] {
    Cq& cq = *static_cast<Cq*>(handle);
    cq.require_own();
    cq.wait.require_waitable();
    const std::uint64_t seen = cq.signals_seen;
    ssize_t result = -FI_EAGAIN;
    const auto ended = [&] {
      if (result == -FI_EAGAIN && cq.queue.size() != 0)
        result = fi_cq_readfrom(handle, entries, count, sources);
      return result != -FI_EAGAIN || cq.signals != seen;
    };
    if (cq.queue.wait(timeout, std::ref(ended)) && result == -FI_EAGAIN) cq.signals_seen = cq.signals.load();
    return result;
  });
}

ssize_t wait_and_read(fid_cq* cq, void* entries, std::size_t count, const void* threshold,
                      int timeout) noexcept {
  return wait_and_read_from(cq, entries, count, nullptr, threshold, timeout);
}

/// Writes only the fields of API 1.17: later callers preset the rest.
ssize_t read_failure(fid_cq* handle, fi_cq_err_entry* result, std::uint64_t /*flags*/) noexcept {
  return guarded([&]() -> ssize_t {
    Cq& cq = *static_cast<Cq*>(handle);
    fi_cq_err_entry& out = required(result, "buf");
    std::optional<FailedCompletion> failure = cq.queue.take_failure();
    if (!failure) return -FI_EAGAIN;

    std::memcpy(&out, &failure->entry, sizeof failure->entry);
    out.olen = failure->overflow;
    out.err = out.prov_errno = failure->error;
    const std::string& detail = failure->detail;
    const bool is_text = failure->error != FI_EADDRNOTAVAIL;
    const std::size_t size = detail.empty() ? 0 : detail.size() + (is_text ? 1 : 0);
    const bool has_size_field = cq.domain->fabric->api_version >= FI_VERSION(1, 5);
    if (has_size_field && out.err_data_size != 0 && out.err_data != nullptr) {
      auto* const buffer = static_cast<char*>(out.err_data);
      const std::size_t copied = std::min(size, out.err_data_size);
      std::memcpy(buffer, detail.c_str(), copied);
      if (is_text) buffer[std::max<std::size_t>(copied, 1) - 1] = '\0';
      out.err_data_size = copied;
    } else {
      const std::lock_guard guard(cq.error_data_mutex);
      cq.error_data = std::move(failure->detail);
      out.err_data = size != 0 ? cq.error_data.data() : nullptr;
      if (has_size_field) out.err_data_size = size;
    }
    return 1;
  });
}

int signal(fid_cq* handle) noexcept {
  return guarded([&] {
    Cq& cq = *static_cast<Cq*>(handle);
    cq.wait.require_waitable();
    ++cq.signals;
    cq.queue.notify();
  });
}

const char* describe(fid_cq* /*cq*/, int error, const void* data, char* buffer, std::size_t size) noexcept {
  const auto* const cause = static_cast<const char*>(data);
  const bool has_cause = cause != nullptr && error != FI_EADDRNOTAVAIL && *cause != '\0';
  return copy_text(has_cause ? cause : fi_strerror(error), buffer, size);
}

int control_cq(fid* object, int command, void* argument) noexcept {
  return guarded([&] { from<Cq>(object).wait.control(from<Cq>(object).queue, command, argument); });
}

template <typename Entry, bool kShared>
constinit fi_ops_cq cq_ops{sizeof(fi_ops_cq),
                           read<Entry, kShared>,
                           read_from<Entry, kShared>,
                           read_failure,
                           wait_and_read,
                           wait_and_read_from,
                           signal,
                           describe};

template <bool kShared>
fi_ops_cq& ops_for(std::uint32_t format) {
  switch (format) {
    case FI_CQ_FORMAT_CONTEXT:
      return cq_ops<fi_cq_entry, kShared>;
    case FI_CQ_FORMAT_MSG:
      return cq_ops<fi_cq_msg_entry, kShared>;
    case FI_CQ_FORMAT_DATA:
      return cq_ops<fi_cq_data_entry, kShared>;
    case FI_CQ_FORMAT_TAGGED:
      return cq_ops<fi_cq_tagged_entry, kShared>;
    default:
      refuse(FI_EINVAL, "there is no completion format {}", format);
  }
}

}  // namespace

constinit fi_ops cq_object_ops = object_ops<Cq>(kUnsupported, control_cq);

bool may_sleep(Cq& cq) {
  cq.wait.require_waitable();
  const std::uint64_t seen = cq.signals_seen;
  if (cq.queue.prepare_to_sleep([&] { return cq.queue.size() != 0 || cq.signals != seen; })) return true;
  cq.signals_seen = cq.signals.load();
  return false;
}

int open_cq(fid_domain* domain, fi_cq_attr* attributes, fid_cq** result, void* context) noexcept {
  return guarded([&] {
    require_flags(required(attributes, "attr").flags, FI_AFFINITY);
    required(result, "cq");
    if (number_in(attributes->format) == FI_CQ_FORMAT_UNSPEC) attributes->format = FI_CQ_FORMAT_CONTEXT;
    auto& owner = static_cast<Domain&>(*domain);
    fi_ops_cq& ops = (owner.shared ? ops_for<true> : ops_for<false>)(number_in(attributes->format));
    *result = new Cq(owner, *attributes);
    **result = {{FI_CLASS_CQ, context, &cq_object_ops}, &ops};
  });
}

}  // namespace weft::api
