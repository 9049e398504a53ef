#include "support/node.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "fi/weft_ext.h"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

thread_local std::vector<Node*> nodes;

iovec piece_of(View bytes) { return {const_cast<std::uint8_t*>(bytes.data()), bytes.size()}; }

/// Drives until `condition` holds or `limit` has passed. A long wait leaves the CPU to the other side.
bool drive_within(Clock::duration limit, const std::function<bool()>& condition) {
  if (condition()) return true;
  const auto start = Clock::now();
  for (;;) {
    drive();
    if (condition()) return true;
    const auto waited = Clock::now() - start;
    if (waited > limit) return false;
    if (waited > 2ms) std::this_thread::sleep_for(20us);
  }
}

}  // namespace

std::chrono::milliseconds patience() {
  static const char* const seconds = std::getenv("WEFT_TEST_PATIENCE");
  return std::chrono::seconds(seconds != nullptr ? std::stoi(seconds) : 30);
}

void drive() {
  for (const Node* node : nodes) {
    if (!node->paused) fi_cq_read(node->cq(), nullptr, 0);
  }
}

void drive_for(std::chrono::milliseconds time) {
  drive_within(time, [] { return false; });
}

void drive_until(const std::function<bool()>& condition, Where where) {
  if (!drive_within(patience(), condition)) fail("timed out", where);
}

ssize_t retry(const std::function<ssize_t()>& call, Where where) {
  ssize_t result = 0;
  drive_until([&] { return (result = call()) != -FI_EAGAIN; }, where);
  return result;
}

void forget_nodes() { nodes.clear(); }

Buffer name_of(fid_ep* ep) {
  Buffer name(FI_NAME_MAX);
  std::size_t size = name.size();
  must(fi_getname(&ep->fid, name.data(), &size));
  name.resize(size);
  return name;
}

Node::Node(const Options& options) : Node(options, std::make_shared<Domain>(options)) {}

Node::Node(const Options& options, std::shared_ptr<Domain> domain, std::shared_ptr<fid_av> av)
    : domain_(std::move(domain)),
      av_(av ? std::move(av) : domain_->open_av({.type = options.av_type})),
      cq_(domain_->open_cq({.size = options.cq_size, .format = options.format, .wait_obj = options.wait})),
      ep_(domain_->open_endpoint()) {
  must(fi_ep_bind(ep(), &av_->fid, 0));
  must(
      fi_ep_bind(ep(), &cq_->fid, FI_TRANSMIT | FI_RECV | (options.selective ? FI_SELECTIVE_COMPLETION : 0)));
  if (options.enable) enable();
  nodes.push_back(this);
}

Node::~Node() { std::erase(nodes, this); }

fid_cntr* Node::bind_counter(std::uint64_t flags, fi_wait_obj wait) {
  fid_cntr* counter = counters_.emplace_back(domain_->open_counter(wait)).get();
  must(fi_ep_bind(ep(), &counter->fid, flags));
  return counter;
}

void Node::enable() { must(fi_enable(ep())); }

fi_addr_t Node::insert(View name) {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  if (must(fi_av_insert(av(), name.data(), 1, &address, 0, nullptr)) != 1) fail("the address was refused");
  return address;
}

fi_addr_t Node::peer(const Node& other) {
  const auto [entry, is_new] = peers_.try_emplace(other.name());
  if (is_new) entry->second = insert(entry->first);
  return entry->second;
}

Region Node::expose(View memory, std::uint64_t access, std::optional<std::uint64_t> key) const {
  static std::atomic<std::uint64_t> unused_key = std::uint64_t{1} << 40;
  fid_mr* mr = nullptr;
  must(fi_mr_reg(domain_->domain.get(), memory.data(), memory.size(), access, 0, key ? *key : unused_key++, 0,
                 &mr, nullptr));
  const int mode = info().domain_attr->mr_mode;
  const bool by_address = mode == FI_MR_BASIC || (mode & FI_MR_VIRT_ADDR) != 0;
  return {Handle<fid_mr>(mr),
          {by_address ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0, fi_mr_key(mr)}};
}

Op Node::send(fi_addr_t to, View data, std::uint64_t flags, std::uint64_t cq_data) {
  const iovec piece = piece_of(data);
  fi_msg message{&piece, nullptr, 1, to, op(), cq_data};
  POST(fi_sendmsg(ep(), &message, flags | FI_COMPLETION));
  return message.context;
}

Op Node::recv(Room room, fi_addr_t from, std::uint64_t flags) {
  const iovec piece = piece_of(room);
  fi_msg message{&piece, nullptr, 1, from, op(), 0};
  POST(fi_recvmsg(ep(), &message, flags | FI_COMPLETION));
  return message.context;
}

Op Node::tsend(fi_addr_t to, View data, std::uint64_t tag, std::uint64_t flags, std::uint64_t cq_data) {
  const iovec piece = piece_of(data);
  fi_msg_tagged message{&piece, nullptr, 1, to, tag, 0, op(), cq_data};
  POST(fi_tsendmsg(ep(), &message, flags | FI_COMPLETION));
  return message.context;
}

Op Node::trecv(Room room, std::uint64_t tag, std::uint64_t ignore, fi_addr_t from, std::uint64_t flags,
               Op claim) {
  const iovec piece = piece_of(room);
  const std::size_t pieces = room.empty() ? 0 : 1;
  fi_msg_tagged message{&piece, nullptr, pieces, from, tag, ignore, claim != nullptr ? claim : op(), 0};
  POST(fi_trecvmsg(ep(), &message, flags | FI_COMPLETION));
  return message.context;
}

Op Node::write(fi_addr_t to, View data, Remote remote, std::uint64_t flags, std::uint64_t cq_data) {
  const iovec piece = piece_of(data);
  const fi_rma_iov target{remote.address, data.size(), remote.key};
  fi_msg_rma message{&piece, nullptr, 1, to, &target, 1, op(), cq_data};
  POST(fi_writemsg(ep(), &message, flags | FI_COMPLETION));
  return message.context;
}

Op Node::read(fi_addr_t from, Room room, Remote remote, std::uint64_t flags) {
  const iovec piece = piece_of(room);
  const fi_rma_iov target{remote.address, room.size(), remote.key};
  fi_msg_rma message{&piece, nullptr, 1, from, &target, 1, op(), 0};
  POST(fi_readmsg(ep(), &message, flags | FI_COMPLETION));
  return message.context;
}

std::uint64_t Node::fetch_add(fi_addr_t at, Remote remote, std::uint64_t operand) {
  std::uint64_t earlier = 0;
  const fi_ioc source{&operand, 1};
  fi_ioc result{&earlier, 1};
  const fi_rma_ioc target{remote.address, 1, remote.key};
  const fi_msg_atomic message{&source, nullptr, 1, at, &target, 1, FI_UINT64, FI_SUM, op(), 0};
  POST(fi_fetch_atomicmsg(ep(), &message, &result, nullptr, 1, FI_COMPLETION));
  done(message.context);
  return earlier;
}

std::optional<Completion> Node::read_queue() {
  Completion completion{};
  // Every format is a prefix of the error entry.
  fi_cq_err_entry* entry = &completion;
  const ssize_t result = fi_cq_readfrom(cq(), entry, 1, &completion.source);
  if (result == -FI_EAGAIN) return {};
  if (result == 1) return completion;
  if (result != -FI_EAVAIL) fail("fi_cq_readfrom returned " + std::to_string(result));
  if (fi_cq_readerr(cq(), entry, 0) != 1) fail("no error entry follows -FI_EAVAIL");
  if (entry->err <= 0) fail("an error entry has the code " + std::to_string(entry->err));
  if (entry->err_data != nullptr) {
    completion.detail.assign(static_cast<const char*>(entry->err_data), entry->err_data_size);
  }
  return completion;
}

std::optional<Completion> Node::poll() {
  if (kept_.empty()) return read_queue();
  Completion oldest = std::move(kept_.front());
  kept_.pop_front();
  return oldest;
}

Completion Node::next(Where where) {
  std::optional<Completion> completion;
  drive_until([&] { return (completion = poll()).has_value(); }, where);
  return *completion;
}

Completion Node::wait(Op operation, Where where) {
  const auto is_wanted = [operation](const Completion& entry) { return entry.op_context == operation; };
  auto found = std::find_if(kept_.begin(), kept_.end(), is_wanted);
  if (found == kept_.end()) {
    drive_until(
        [&] {
          while (auto completion = read_queue()) {
            if (is_wanted(kept_.emplace_back(std::move(*completion)))) return true;
          }
          return false;
        },
        where);
    found = kept_.end() - 1;
  }
  Completion completion = std::move(*found);
  kept_.erase(found);
  return completion;
}

Completion Node::done(Op operation, Where where) {
  Completion completion = wait(operation, where);
  if (completion.err != 0) {
    fail(std::string("the operation failed: ") + fi_strerror(completion.err) + ": " +
             completion.detail.c_str(),
         where);
  }
  return completion;
}

bool Node::quiet() {
  drive_for(5ms);
  if (auto completion = read_queue()) kept_.push_back(std::move(*completion));
  return kept_.empty();
}

Completion Node::await_unexpected(std::uint64_t tag, fi_addr_t from, Where where) {
  Completion seen{};
  drive_until([&] { return (seen = wait(trecv({}, tag, 0, from, FI_PEEK), where)).err == 0; }, where);
  return seen;
}

std::uint64_t Node::statistic(const std::string& name) const {
  void* ops = nullptr;
  must(fi_open_ops(&ep_->fid, FI_WEFT_STATS_OPS, 0, &ops, nullptr));
  std::uint64_t value = 0;
  if (static_cast<fi_weft_ops_stats*>(ops)->get(ep(), name.c_str(), &value) != 0) fail("no figure " + name);
  return value;
}

Node open_on(const std::string& device) {
  const ScopedSetting setting("DEVICE", device);
  return Node();
}

void pass_message(Node& from, Node& to, std::size_t size, Where where) {
  constexpr std::uint64_t kTag = 0x7e57'0000'0000;
  const Buffer sent = pattern(size, size);
  Buffer got(size);
  const Op receive = to.trecv(got, kTag);
  from.done(from.tsend(from.peer(to), sent, kTag), where);
  if (to.done(receive, where).len != size || got != sent) fail("the message arrived damaged", where);
}

}  // namespace weft::test
