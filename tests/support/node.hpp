// An endpoint with all that it needs. One thread drives all of its Nodes whenever it waits for any of them:
//
//   Node a, b;
//   const Buffer sent = pattern(8, 1);
//   Buffer got(8);
//   const Op receive = b.trecv(got, 7);
//   a.done(a.tsend(a.peer(b), sent, 7));
//   EXPECT_EQ(b.done(receive).len, 8U);
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "support/bytes.hpp"
#include "support/fabric.hpp"

namespace weft::test {

/// How long any wait may take: WEFT_TEST_PATIENCE seconds, or 30.
std::chrono::milliseconds patience();

/// Lets each of this thread's Nodes that is not paused progress once. Takes no completion.
void drive();
void drive_for(std::chrono::milliseconds time);
/// Drives until `condition` holds, and throws when patience runs out.
void drive_until(const std::function<bool()>& condition, Where where = Where());
/// Repeats a call while it returns -FI_EAGAIN, and returns its last result.
ssize_t retry(const std::function<ssize_t()>& call, Where where = Where());
/// Makes a data transfer call that must be accepted.
#define POST(...) ::weft::test::must(::weft::test::retry([&]() -> ssize_t { return __VA_ARGS__; }))
/// For a fork child, whose inherited Nodes are not its own.
void forget_nodes();

/// An operation, known by its context.
using Op = void*;

/// An entry of any format, or an error entry, in which case `err` is not zero.
struct Completion : fi_cq_err_entry {
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  /// A copy of err_data.
  std::string detail;
};

/// A place in a peer's registered memory.
struct Remote {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
  [[nodiscard]] Remote operator+(std::uint64_t offset) const { return {address + offset, key}; }
};

struct Region {
  Handle<fid_mr> mr;
  Remote start;
};

Buffer name_of(fid_ep* ep);

class Node {
 public:
  explicit Node(const Options& options = {});
  /// Opens the endpoint in a given domain, and with a given address vector unless that is null.
  Node(const Options& options, std::shared_ptr<Domain> domain, std::shared_ptr<fid_av> av = nullptr);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  [[nodiscard]] const std::shared_ptr<Domain>& domain() const { return domain_; }
  [[nodiscard]] const fi_info& info() const { return *domain_->info; }
  [[nodiscard]] fid_av* av() const { return av_.get(); }
  [[nodiscard]] fid_cq* cq() const { return cq_.get(); }
  [[nodiscard]] fid_ep* ep() const { return ep_.get(); }

  /// Opens a counter that the Node owns and binds it. Needs Options::enable false.
  fid_cntr* bind_counter(std::uint64_t flags, fi_wait_obj wait = FI_WAIT_NONE);
  void enable();
  /// Closes the endpoint and leaves the rest.
  void close() { ep_.reset(); }

  [[nodiscard]] Buffer name() const { return name_of(ep()); }
  fi_addr_t insert(View name);
  /// The address of `other` in this Node's vector. Inserts it on first use.
  fi_addr_t peer(const Node& other);

  /// Registers memory under `key`, or else under a key that this process has not used.
  [[nodiscard]] Region expose(View memory, std::uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE,
                              std::optional<std::uint64_t> key = {}) const;

  /// A context that no other operation has.
  Op op() { return &contexts_.emplace_back(); }

  // Each of these posts one operation through the *msg call, with FI_COMPLETION and `flags`.
  Op send(fi_addr_t to, View data, std::uint64_t flags = 0, std::uint64_t cq_data = 0);
  Op recv(Room room, fi_addr_t from = FI_ADDR_UNSPEC, std::uint64_t flags = 0);
  Op tsend(fi_addr_t to, View data, std::uint64_t tag, std::uint64_t flags = 0, std::uint64_t cq_data = 0);
  /// `claim` is the operation that claimed the message, for FI_CLAIM without FI_PEEK.
  Op trecv(Room room, std::uint64_t tag, std::uint64_t ignore = 0, fi_addr_t from = FI_ADDR_UNSPEC,
           std::uint64_t flags = 0, Op claim = nullptr);
  Op write(fi_addr_t to, View data, Remote remote, std::uint64_t flags = FI_DELIVERY_COMPLETE,
           std::uint64_t cq_data = 0);
  Op read(fi_addr_t from, Room room, Remote remote, std::uint64_t flags = 0);
  /// Adds `operand` to a 64-bit word, waits, and returns the word's earlier value.
  std::uint64_t fetch_add(fi_addr_t at, Remote remote, std::uint64_t operand);

  /// The oldest completion not yet taken, if there is one. Drives no other Node.
  std::optional<Completion> poll();
  /// Waits for the oldest completion not yet taken.
  Completion next(Where where = Where());
  /// Waits for this operation's completion, and keeps the others for later.
  Completion wait(Op operation, Where where = Where());
  /// Like wait(), but throws if the operation failed.
  Completion done(Op operation, Where where = Where());
  /// Whether no completion comes while all Nodes are driven for a moment.
  [[nodiscard]] bool quiet();
  /// Peeks until a message with this tag waits here.
  Completion await_unexpected(std::uint64_t tag, fi_addr_t from = FI_ADDR_UNSPEC, Where where = Where());

  /// A figure of fi_weft(7), such as "links.shm.eager_bytes".
  [[nodiscard]] std::uint64_t statistic(const std::string& name) const;

  /// While set, drive() leaves this Node alone, as if its process were computing.
  bool paused = false;

 private:
  std::optional<Completion> read_queue();

  std::deque<fi_context2> contexts_;
  std::shared_ptr<Domain> domain_;
  std::shared_ptr<fid_av> av_;
  Handle<fid_cq> cq_;
  std::vector<Handle<fid_cntr>> counters_;
  Handle<fid_ep> ep_;
  std::map<Buffer, fi_addr_t> peers_;
  std::deque<Completion> kept_;
};

/// A Node on this RDMA device.
Node open_on(const std::string& device);

/// Sends a tagged message with this size and checks that it arrives whole.
void pass_message(Node& from, Node& to, std::size_t size = 8, Where where = Where());

}  // namespace weft::test
