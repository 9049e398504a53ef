// libfabric as Open MPI calls it: its hints, its tag layout and masks, inject wherever the size allows.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include <memory>
#include <string>
#include <vector>

#include "cases/transport.hpp"
#include "worker/control.hpp"

namespace weft::bench {

struct CloseFid {
  template <typename Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <typename Object>
using Handle = std::unique_ptr<Object, CloseFid>;

/// Throws if the status is an error: Unsupported if it says that, otherwise std::runtime_error.
void check(ssize_t status, const char* call);

/// Calls a function that opens an object, given where to put it.
template <typename Object, typename Open>
Handle<Object> open_handle(const char* call, Open open) {
  Object* object = nullptr;
  check(open(&object), call);
  return Handle<Object>(object);
}

struct Needs {
  std::uint64_t extra_caps = 0;
  fi_threading threading = FI_THREAD_DOMAIN;
  fi_wait_obj wait_object = FI_WAIT_NONE;

  bool operator==(const Needs&) const = default;
};

struct Domain {
  Domain(const std::string& provider, const Needs& wanted);

  Needs needs;
  std::unique_ptr<fi_info, decltype(&fi_freeinfo)> info;
  Handle<fid_fabric> fabric;
  Handle<fid_domain> domain;
};

/// An endpoint with a completion queue and an address vector of its own.
class Endpoint {
 public:
  struct Request {
    fi_context2 context;
    bool pending = false;
  };
  struct Vector {
    Vector(const Endpoint& endpoint, const Pieces& parts);
    Pieces pieces;
  };

  explicit Endpoint(const Domain& domain);

  [[nodiscard]] std::string address() const;
  /// Peers are numbered in the order of these calls.
  void add_peer(const std::string& address);

  void start_send(Request& request, const void* data, std::size_t size, const Envelope& envelope) {
    const fi_addr_t to = peers_[envelope.peer];
    const std::uint64_t tag = tag_of(envelope);
    request.pending = size > inject_size_;
    if (!request.pending) {
      submit("fi_tinject", [&] {
        return has_data_ ? fi_tinjectdata(get(), data, size, kRank, to, tag)
                         : fi_tinject(get(), data, size, to, tag);
      });
    } else {
      submit("fi_tsend", [&] {
        return has_data_ ? fi_tsenddata(get(), data, size, nullptr, kRank, to, tag, &request)
                         : fi_tsend(get(), data, size, nullptr, to, tag, &request);
      });
    }
  }

  void start_receive(Request& request, void* data, std::size_t size, const Envelope& envelope) {
    const fi_addr_t from = envelope.any_source ? FI_ADDR_UNSPEC : peers_[envelope.peer];
    request.pending = true;
    const auto post = [&] {
      return fi_trecv(get(), data, size, nullptr, from, tag_of(envelope), mask_of(envelope), &request);
    };
    submit("fi_trecv", post, kReceiveAttempts);
  }

  void wait(Request& request) {
    while (request.pending) progress();
  }
  void wait_all(std::span<Request> requests) {
    for (Request& request : requests) wait(request);
  }
  /// Waits in fi_cq_sread.
  void sleep_on(Request& request);

  void send(const void* data, std::size_t size, const Envelope& envelope) {
    start_send(blocking_, data, size, envelope);
    wait(blocking_);
  }
  void receive(void* data, std::size_t size, const Envelope& envelope) {
    start_receive(blocking_, data, size, envelope);
    wait(blocking_);
  }
  void send(const Vector& vector, const Envelope& envelope);
  void receive(const Vector& vector, const Envelope& envelope);

  /// The completions are valid until the next call.
  std::span<const fi_cq_tagged_entry> read_completions() {
    return completions(fi_cq_read(queue_.get(), entries_.data(), entries_.size()));
  }
  void progress() { complete(read_completions()); }
  /// Leaves completions in the queue.
  void progress_only() { fi_cq_read(queue_.get(), nullptr, 0); }

  /// Makes the call, and again after progress for as long as it returns -FI_EAGAIN.
  template <typename Call>
  void submit(const char* name, Call call, std::size_t attempts = SIZE_MAX) {
    for (ssize_t status; (status = call()) != 0;) [[unlikely]] {
        recover(name, status, --attempts);
      }
  }
  /// Submits a call that takes a context, and waits for its completion.
  template <typename Call>
  void perform(const char* name, Call call) {
    blocking_.pending = true;
    submit(name, [&] { return call(&blocking_); });
    wait(blocking_);
  }

  [[nodiscard]] fid_ep* get() const { return endpoint_.get(); }
  [[nodiscard]] fi_addr_t first_peer() const { return peers_.front(); }
  [[nodiscard]] const Domain& domain() const { return domain_; }

 private:
  static constexpr std::uint64_t kRank = 1;
  static constexpr std::uint64_t kSynchronousBit = std::uint64_t{1} << 32;
  static constexpr int kCommunicatorShift = 34;
  /// Progress makes room for a send, but a full queue of receives stays full.
  static constexpr std::size_t kReceiveAttempts = 1000;

  static std::uint64_t tag_of(const Envelope& envelope) {
    return std::uint64_t{envelope.communicator + 1} << kCommunicatorShift | envelope.tag;
  }
  static std::uint64_t mask_of(const Envelope& envelope) {
    return kSynchronousBit | envelope.ignored_tag_bits;
  }

  static void complete(std::span<const fi_cq_tagged_entry> entries) {
    for (const auto& entry : entries) static_cast<Request*>(entry.op_context)->pending = false;
  }
  std::span<const fi_cq_tagged_entry> completions(ssize_t status) {
    if (status > 0) return {entries_.data(), static_cast<std::size_t>(status)};
    if (status != -FI_EAGAIN) [[unlikely]] {
      check_queue(status);
    }
    relax();
    return {};
  }
  void check_queue(ssize_t status);
  void recover(const char* call, ssize_t status, std::size_t attempts_left);

  const Domain& domain_;
  std::size_t inject_size_;
  bool has_data_;
  std::vector<fi_addr_t> peers_;
  Request blocking_;
  std::array<fi_cq_tagged_entry, 64> entries_;
  Handle<fid_cq> queue_;
  Handle<fid_av> addresses_;
  Handle<fid_ep> endpoint_;
};

}  // namespace weft::bench
