#include "port.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include <algorithm>

#include "base/stand_in.hpp"
#include "base/text.hpp"

namespace weft::core {
namespace {

constexpr std::size_t kLeastReceives = 32;
/// tcp leaves a message in its socket until there is a buffer, and a few buffers stay in the processor's
/// cache.
constexpr std::size_t kSpareTcpReceives = 4;
constexpr unsigned kUnusedLaneStride = 256;
constexpr std::size_t kRotation = 2048;

}  // namespace

Port::Port(Domain& domain)
    : domain_(domain),
      choice_(domain.choice),
      inject_size_(choice_.prefix == 0 ? std::min(choice_.info->tx_attr->inject_size, kLargestInject) : 0),
      gathers_reads_(choice_.over_tcp && choice_.info->tx_attr->iov_limit > kMostReads &&
                     choice_.info->tx_attr->rma_iov_limit > kMostReads) {
  main_ = open_side(domain_.for_messages(), name_);
  buffers_.serve(*main_.endpoint);
  // tcp clears 17 MB at the first receive, which a job on one host never needs. Its listening socket rings.
  if (choice_.plain_tcp() && main_.wait_descriptor >= 0) return;
  receives_wanted_ = std::min(kLeastReceives, choice_.info->rx_attr->size);
  post_receives();
}

Port::Side Port::open_side(fid_domain* domain, Name& name) {
  Side side;
  fi_av_attr table{.type = choice_.info->domain_attr->av_type};
  fid_av* addresses = nullptr;
  domain_.check(fi_av_open(domain, &table, &addresses, nullptr), "fi_av_open");
  side.addresses.reset(addresses);

  fi_cq_attr attributes{.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  fid_cq* queue = nullptr;
  // fi_info does not say which wait objects a provider has.
  const bool waitable = fi_cq_open(domain, &attributes, &queue, nullptr) == 0;
  if (!waitable) {
    attributes.wait_obj = FI_WAIT_NONE;
    domain_.check(fi_cq_open(domain, &attributes, &queue, nullptr), "fi_cq_open");
  }
  side.queue.reset(queue);
  if (waitable) domain_.check(fi_control(&queue->fid, FI_GETWAIT, &side.wait_descriptor), "FI_GETWAIT");

  const StandIn stand_in(choice_.hidden, choice_.shared_receives);
  fid_ep* opened = nullptr;
  domain_.check(fi_endpoint(domain, choice_.info.get(), &opened, nullptr), "fi_endpoint");
  side.endpoint.reset(opened);
  domain_.check(fi_ep_bind(opened, &addresses->fid, 0), "fi_ep_bind");
  domain_.check(fi_ep_bind(opened, &queue->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  domain_.check(fi_enable(opened), "fi_enable");

  name = {};
  std::size_t size = name.size();
  const int result = fi_getname(&opened->fid, name.data(), &size);
  check_name_size(choice_.provider, size);
  domain_.check(result, "fi_getname");
  return side;
}

std::string Port::describe(const Name& name) const {
  std::array<char, 128> words{};
  std::size_t size = words.size() - 1;
  fi_av_straddr(main_.addresses.get(), name.data(), words.data(), &size);
  return text("{} over {} on {}", words.data(), choice_.provider, choice_.info->domain_attr->name);
}

void Port::resolve(const Side& side, const Name& name, fi_addr_t& address) const {
  if (address != FI_ADDR_NOTAVAIL) return;
  // The zero after the name ends it, if the provider takes it for a string.
  std::array<std::byte, sizeof(Name) + 1> padded{};
  std::copy(name.begin(), name.end(), padded.begin());
  fi_addr_t inserted = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(side.addresses.get(), padded.data(), 1, &inserted, 0, nullptr) != 1) {
    refuse(FI_EADDRNOTAVAIL, "provider {} refuses the peer's address; do both use the same {}?",
           choice_.provider, kProviderSetting.variable());
  }
  address = inserted;
}

Port::Route Port::add_lane_route(const Name& name) {
  const Route route = routes_.try_emplace(name).first;
  ++route->second.users;
  return route;
}

Port::Route Port::add_route(const Name& name) {
  const Route route = add_lane_route(name);
  try {
    resolve(main_, name, route->second.from_main);
  } catch (...) {
    drop_route(route);
    throw;
  }
  return route;
}

void Port::drop_route(Route route) noexcept {
  Entry& entry = route->second;
  if (--entry.users != 0) return;
  if (entry.from_main != FI_ADDR_NOTAVAIL) fi_av_remove(main_.addresses.get(), &entry.from_main, 1, 0);
  if (entry.from_lane != FI_ADDR_NOTAVAIL) fi_av_remove(lane_->addresses.get(), &entry.from_lane, 1, 0);
  routes_.erase(route);
}

long Port::send(Buffer& buffer, Route route) noexcept {
  buffer.role = Item::Role::send;
  const std::size_t size = sizeof(wire::Header) + buffer.payload_size;
  return fi_send(main_.endpoint.get(), buffer.message - choice_.prefix, choice_.prefix + size,
                 buffer.descriptor, route->second.from_main, &buffer.context);
}

void Port::post_receives() {
  while (receives_ < receives_wanted_) {
    Buffer& buffer = buffers_.take(choice_.capacity);
    const std::size_t counted = ++receives_;
    post_receive(buffer);
    if (receives_ != counted) return;
  }
}

void Port::replenish(std::size_t channels) noexcept {
  const std::size_t wanted =
      choice_.plain_tcp() ? channels + kSpareTcpReceives : std::max(kLeastReceives, channels + kBatch);
  receives_wanted_ = std::min(wanted, choice_.info->rx_attr->size);
  try {
    post_receives();
  } catch (const std::exception& error) {
    warn("the core link has fewer receive buffers than it wants: {}", error.what());
  }
  // Other buffers are small enough to stay until a message has used them.
  if (!choice_.plain_tcp()) return;
  auto newest = posted_.rbegin();
  for (std::size_t count = receives_; count > receives_wanted_ && newest != posted_.rend(); --count) {
    fi_cancel(&main_.endpoint->fid, &static_cast<Buffer&>(*newest++).context);
  }
}

void Port::post_receive(Buffer& buffer) noexcept {
  buffer.role = Item::Role::receive;
  if (receives_ > receives_wanted_ ||
      fi_recv(main_.endpoint.get(), buffer.message - choice_.prefix, choice_.prefix + choice_.capacity,
              buffer.descriptor, FI_ADDR_UNSPEC, &buffer.context) != 0) {
    --receives_;
    buffers_.give_back(buffer);
  } else {
    posted_.push_back(buffer);
  }
}

void Port::post_used() noexcept {
  while (!used_.empty()) post_receive(static_cast<Buffer&>(pop(used_)));
}

std::size_t Port::poll_lane(Completion* completions) noexcept {
  // A look at an unused lane would cost small messages a system call.
  if (reads_ == 0 && !domain_.exposes() && !listening() && ++polls_ % kUnusedLaneStride != 0) return 0;
  const std::size_t count = poll(*lane_, completions);
  for (std::size_t i = 0; i < count; ++i) reads_ -= completions[i].operation != nullptr ? 1 : 0;
  return count;
}

std::size_t Port::take_error(const Side& side, Completion* completion) noexcept {
  fi_cq_err_entry entry{};
  if (fi_cq_readerr(side.queue.get(), &entry, 0) <= 0) return 0;
  // A failed inject, or a fault of a whole connection, has no context.
  *completion = {entry.op_context != nullptr ? take_back(entry.op_context) : nullptr, 0,
                 entry.err != 0 ? std::abs(entry.err) : FI_EIO};
  return 1;
}

void Port::listen(Side& side, bool wanted) const noexcept {
  if (side.wait_descriptor < 0 || side.rings == wanted) return;
  if (!wanted) doorbell_.disconnect(side.wait_descriptor);
  side.rings = wanted && doorbell_.connect(side.wait_descriptor);
}

void Port::listen(bool wanted) noexcept {
  listen(main_, wanted);
  if (lane_) listen(*lane_, wanted);
}

bool Port::may_sleep() noexcept {
  std::array queues{&main_.queue->fid, lane_ ? &lane_->queue->fid : nullptr};
  return !listening() || fi_trywait(domain_.fabric(), queues.data(), lane_ ? 2 : 1) != -FI_EAGAIN;
}

const wire::Lane& Port::open_lane() {
  if (!lane_) {
    lane_ = open_side(domain_.for_reads(), lane_notice_.name);
    ++lane_notice_.generation;
    listen(*lane_, listening());
  }
  return lane_notice_;
}

void Port::close_lane() noexcept {
  if (lane_) listen(*lane_, false);
  lane_.reset();
  domain_.retire_reads();
  for (auto& [name, entry] : routes_) entry.from_lane = FI_ADDR_NOTAVAIL;
  reads_ = 0;
}

long Port::read(std::span<Read* const> reads, Route route) {
  resolve(*lane_, route->first, route->second.from_lane);
  std::array<iovec, kMostReads + 1> local{};
  std::array<void*, kMostReads + 1> descriptors{};
  std::array<fi_rma_iov, kMostReads + 1> remote{};
  std::size_t parts = 0;
  const auto add = [&](const Transfer& transfer, std::size_t offset, std::size_t size) {
    local[parts] = {transfer.local + offset, size};
    descriptors[parts] = Domain::descriptor_of(transfer.registration);
    remote[parts++] = {transfer.remote.address + offset, size, transfer.remote.key};
  };
  // The first bytes go last. tcp's header puts the data just after the start of a kernel page, and if the
  // source starts a page too, some AMD processors copy it several times slower.
  const Transfer& first = reads.front()->transfer;
  const std::size_t put_off = gathers_reads_ && first.size > kRotation ? kRotation : 0;
  add(first, put_off, first.size - put_off);
  for (const Read* const other : reads.subspan(1)) add(other->transfer, 0, other->transfer.size);
  if (put_off != 0) add(first, 0, put_off);

  const fi_msg_rma request{.msg_iov = local.data(),
                           .desc = descriptors.data(),
                           .iov_count = parts,
                           .addr = route->second.from_lane,
                           .rma_iov = remote.data(),
                           .rma_iov_count = parts,
                           .context = &reads.front()->context};
  const long result = fi_readmsg(lane_->endpoint.get(), &request, FI_COMPLETION);
  if (result == 0) ++reads_;
  return result;
}

}  // namespace weft::core
