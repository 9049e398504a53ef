// libfabric's objects with owners. A call that must succeed throws when it fails, which ends the test.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <cstdint>
#include <memory>
#include <string>

namespace weft::test {

/// The caller's place in the source, as a default argument.
struct Where {
  explicit Where(const char* in = __builtin_FILE(), int at = __builtin_LINE()) : file(in), line(at) {}
  const char* file;
  int line;
};

[[noreturn]] void fail(const std::string& what, Where where = Where());
/// Returns `result` unless it is a negative error code.
ssize_t must(ssize_t result, Where where = Where());

/// Records a test failure if the object does not close.
void close_fid(fid* object);
struct Close {
  template <typename T>
  void operator()(T* object) const {
    close_fid(&object->fid);
  }
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};
template <typename T>
using Handle = std::unique_ptr<T, Close>;

inline constexpr std::uint32_t kApiVersion = FI_VERSION(1, 17);
inline constexpr std::uint64_t kUsualCaps =
    FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_FENCE;

/// What to ask of fi_getinfo, and how a Node sets its endpoint up.
struct Options {
  std::uint64_t caps = kUsualCaps;
  int mr_mode = 0;
  fi_threading threading = FI_THREAD_DOMAIN;
  fi_progress progress = FI_PROGRESS_MANUAL;
  std::uint64_t tx_flags = 0;
  std::uint64_t rx_flags = 0;
  fi_av_type av_type = FI_AV_TABLE;
  fi_cq_format format = FI_CQ_FORMAT_TAGGED;
  fi_wait_obj wait = FI_WAIT_NONE;
  std::size_t cq_size = 0;
  bool selective = false;
  /// False leaves fi_enable to the test, which can bind counters first.
  bool enable = true;
};

/// FI_PROVIDER, or "weft".
std::string provider_name();
Handle<fi_info> make_hints(const Options& options);
Handle<fi_info> get_info(const fi_info* hints);

/// A domain in a fabric of its own, and the way to open objects in it.
struct Domain {
  explicit Domain(const Options& options = {});
  explicit Domain(Handle<fi_info> description);

  [[nodiscard]] Handle<fid_av> open_av(fi_av_attr attr = {}) const;
  [[nodiscard]] Handle<fid_cq> open_cq(fi_cq_attr attr = {.format = FI_CQ_FORMAT_TAGGED}) const;
  [[nodiscard]] Handle<fid_cntr> open_counter(fi_wait_obj wait = FI_WAIT_NONE) const;
  [[nodiscard]] Handle<fid_eq> open_eq(fi_eq_attr attr = {}) const;
  [[nodiscard]] Handle<fid_ep> open_endpoint() const;

  Handle<fi_info> info;
  Handle<fid_fabric> fabric;
  Handle<fid_domain> domain;
};

}  // namespace weft::test
