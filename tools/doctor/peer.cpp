// One side of the doctor's transfer. It goes through libfabric and the plug-in, as a job would.
#include <poll.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/text.hpp"
#include "doctor/checks.hpp"

namespace weft::doctor {
namespace {

template <typename Object>
struct Closer {
  void operator()(Object* object) const noexcept { fi_close(&object->fid); }
};
template <typename Object>
using Owned = std::unique_ptr<Object, Closer<Object>>;

void check(const char* call, ssize_t result) {
  if (result < 0) refuse(static_cast<int>(-result), "{}: {}", call, fi_strerror(static_cast<int>(-result)));
}

template <typename Object, typename Open>
Owned<Object> open_object(const char* call, Open open) {
  Object* object = nullptr;
  check(call, open(&object));
  return Owned<Object>(object);
}

Info find_provider() {
  const Info hints = make_hints();
  hints->caps = FI_TAGGED;
  hints->ep_attr->type = FI_EP_RDM;
  hints->fabric_attr->prov_name = strdup("weft");
  fi_info* found = nullptr;
  check("fi_getinfo", fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found));
  return Info(found);
}

[[noreturn]] void lose_other() { refuse(FI_ECONNRESET, "the other process gave up"); }

class Side {
 public:
  Side() {
    fi_av_attr table{.type = FI_AV_TABLE};
    fi_cq_attr queue{.format = FI_CQ_FORMAT_CONTEXT};
    fabric_ = open_object<fid_fabric>("fi_fabric",
                                      [&](auto out) { return fi_fabric(info_->fabric_attr, out, nullptr); });
    domain_ = open_object<fid_domain>(
        "fi_domain", [&](auto out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
    addresses_ = open_object<fid_av>(
        "fi_av_open", [&](auto out) { return fi_av_open(domain_.get(), &table, out, nullptr); });
    completions_ = open_object<fid_cq>(
        "fi_cq_open", [&](auto out) { return fi_cq_open(domain_.get(), &queue, out, nullptr); });
    endpoint_ = open_object<fid_ep>(
        "fi_endpoint", [&](auto out) { return fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
    check("fi_ep_bind", fi_ep_bind(endpoint_.get(), &addresses_->fid, 0));
    check("fi_ep_bind", fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV));
    check("fi_enable", fi_enable(endpoint_.get()));

    std::array<char, FI_NAME_MAX> name{};
    std::size_t length = name.size();
    check("fi_getname", fi_getname(&endpoint_->fid, name.data(), &length));
    if (send(STDIN_FILENO, name.data(), length, MSG_NOSIGNAL) < 0 ||
        recv(STDIN_FILENO, name.data(), name.size(), 0) <= 0)
      lose_other();
    if (fi_av_insert(addresses_.get(), name.data(), 1, &other_, 0, nullptr) != 1)
      check("fi_av_insert", -FI_EINVAL);
  }

  void exchange(std::size_t bytes) {
    sent_.resize(bytes / sizeof(std::uint32_t));
    std::iota(sent_.begin(), sent_.end(), static_cast<std::uint32_t>(bytes));
    received_.assign(sent_.size(), 0);
    post("fi_trecv", [&] {
      return fi_trecv(endpoint_.get(), received_.data(), bytes, nullptr, FI_ADDR_UNSPEC, bytes, 0, nullptr);
    });
    post("fi_tsend",
         [&] { return fi_tsend(endpoint_.get(), sent_.data(), bytes, nullptr, other_, bytes, nullptr); });
    while (pending_ != 0) progress();
    if (received_ != sent_) refuse(FI_EIO, "a message of {} bytes arrived damaged", bytes);
  }

  /// Serves the other side until it is done too.
  void part() {
    const char done = 0;
    send(STDIN_FILENO, &done, sizeof done, MSG_NOSIGNAL);
    for (pollfd other{STDIN_FILENO, POLLIN}; poll(&other, 1, 0) == 0;) progress();
  }

 private:
  template <typename Post>
  void post(const char* call, Post attempt) {
    ssize_t result = 0;
    while ((result = attempt()) == -FI_EAGAIN) progress();
    check(call, result);
    ++pending_;
  }

  void progress() {
    fi_cq_entry entry{};
    const ssize_t result = fi_cq_read(completions_.get(), &entry, 1);
    if (result == -FI_EAVAIL) {
      // libfabric 2 appends a field.
      std::array<fi_cq_err_entry, 2> error{};
      check("fi_cq_readerr", fi_cq_readerr(completions_.get(), error.data(), 0));
      refuse(error[0].err, "{}: {}", fi_strerror(error[0].err),
             fi_cq_strerror(completions_.get(), error[0].prov_errno, error[0].err_data, nullptr, 0));
    }
    if (result != -FI_EAGAIN) {
      check("fi_cq_read", result);
      --pending_;
      return;
    }
    // Only a hang-up is reported when no event is asked for.
    if (pollfd other{STDIN_FILENO, 0}; pending_ != 0 && poll(&other, 1, 0) != 0) lose_other();
    sched_yield();
  }

  /// Before the endpoint, which may use them until it is closed.
  std::vector<std::uint32_t> sent_, received_;
  Info info_ = find_provider();
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> addresses_;
  Owned<fid_cq> completions_;
  Owned<fid_ep> endpoint_;
  fi_addr_t other_ = FI_ADDR_NOTAVAIL;
  int pending_ = 0;
};

}  // namespace

void run_peer(const std::string& link) {
  setenv("FI_PROVIDER", "weft", 1);
  setenv("FI_WEFT_LINKS", link.c_str(), 1);
  // The provider gives the cause of a failure in its log.
  setenv("FI_LOG_LEVEL", "warn", 1);
  setenv("FI_LOG_PROV", "weft", 1);
  Side side;
  // One that travels at once, and one that waits for its match and is then read or pipelined.
  for (const std::size_t bytes : {std::size_t{8}, std::size_t{2} << 20}) side.exchange(bytes);
  side.part();
}

}  // namespace weft::doctor
