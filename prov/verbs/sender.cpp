#include "verbs/sender.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace weft::verbs {
namespace {

/// Of each resource, what only replies may take.
constexpr std::uint32_t kReplyReserve = 4;
constexpr std::size_t kMostSlabs = 32;

std::uint32_t allowance(Urgency urgency) { return urgency == Urgency::reply ? kReplyReserve : 0; }

std::uint32_t number_of(const ibv_wc& completion) { return static_cast<std::uint32_t>(completion.wr_id / 4); }

}  // namespace

Sender::Sender(Device& device, const Plan& plan, std::uint32_t inline_size, std::function<void()> on_starved)
    : room_(plan.completions - plan.receives),
      scarce_(room_ / 2),
      inline_size_(inline_size),
      capacity_(room_),
      device_(device),
      plan_(plan),
      on_starved_(std::move(on_starved)) {
  inline_send_.sg_list = pieces_.data();
  inline_send_.opcode = IBV_WR_SEND;
  inline_send_.send_flags = IBV_SEND_INLINE;
  add_buffers();
}

void Sender::add_buffers() {
  free_buffers_.reserve((slabs_.size() + 1) * plan_.send_buffers);
  const PinnedMemory& slab =
      slabs_.emplace_back(device_.domain(), std::size_t{plan_.frame_size} * plan_.send_buffers);
  for (std::size_t index = 0; index < plan_.send_buffers; ++index) {
    free_buffers_.push_back({slab.data() + index * plan_.frame_size, slab.local_key()});
  }
}

void Sender::starve() noexcept {
  if (std::exchange(starved_, true)) return;
  buffer_returned_ = false;
  on_starved_();
}

void Sender::relieve() noexcept {
  starved_ = false;
  if (buffer_returned_ || free_buffers_.size() > kReplyReserve || slabs_.size() == kMostSlabs) return;
  try {
    add_buffers();
  } catch (const std::exception& error) {
    inform("all send buffers wait for busy peers, and no more can be had: {}", error.what());
  }
}

bool Sender::admits(const Lane& lane, Urgency urgency) const noexcept {
  const std::uint32_t extra = allowance(urgency);
  if (lane.outstanding() + kReplyReserve >= plan_.depth + extra || room_ + extra <= kReplyReserve)
    return false;
  // A lane's share shrinks with what is left, so peers that have stopped cannot take it all.
  return room_ > scarce_ || lane.signalled - lane.completed <= room_ / 8 + extra;
}

void Sender::update_quiet_run(Lane& lane) const noexcept {
  // One in depth / 2 is signalled, so one half of the queue fills while the other drains.
  const auto to_signal = static_cast<int>(plan_.depth / 2 - 1 - (lane.posted - lane.signalled));
  const auto to_full = static_cast<int>(plan_.depth - kReplyReserve - lane.outstanding());
  const int run = lane.phase == Lane::Phase::open ? std::max(0, std::min(to_signal, to_full)) : 0;
  lane.quiet_until = lane.posted + static_cast<std::uint32_t>(run);
}

void Sender::set_phase(Lane& lane, Lane::Phase phase) const noexcept {
  lane.phase = phase;
  update_quiet_run(lane);
}

void Sender::take_back(Lane& lane) noexcept {
  --lane.posted;
  ++room_;
}

Request* Sender::new_request(Lane& lane, std::size_t size, bool buffered, Urgency urgency) noexcept {
  if (buffered) {
    const std::size_t spare = free_buffers_.size();
    if (spare + allowance(urgency) <= kReplyReserve || lane.buffers > spare / 2 + allowance(urgency)) {
      if (lane.buffers == 0) starve();
      return nullptr;
    }
  }
  if (free_requests_.empty()) {
    try {
      free_requests_.push_front(requests_.emplace_back());
    } catch (const std::bad_alloc&) {
      starve();
      return nullptr;
    }
  }
  Request& request = free_requests_.front();
  free_requests_.pop_front();
  request.size = static_cast<std::uint32_t>(size);
  if (buffered) {
    request.buffer = free_buffers_.back();
    free_buffers_.pop_back();
    ++lane.buffers;
  }
  return &request;
}

void Sender::release(Lane& lane, Request& request) noexcept {
  if (request.buffer.bytes != nullptr) {
    free_buffers_.push_back(std::exchange(request.buffer, {}));
    --lane.buffers;
    buffer_returned_ = true;
  }
  request.transfer = nullptr;
  request.copy.reset();
  free_requests_.push_front(request);
}

int Sender::submit(Lane& lane, Request& request) noexcept {
  request.number = lane.posted + 1;
  if (const int error = lane.phase == Lane::Phase::held ? 0 : post(lane, request)) {
    release(lane, request);
    return error;
  }
  --room_;
  lane.signalled = ++lane.posted;
  if (request.transfer != nullptr) ++lane.others;
  lane.requests.push_back(request);
  update_quiet_run(lane);
  return 0;
}

int Sender::send(Lane& lane, Head head, Bytes body, Urgency urgency) noexcept {
  if (!admits(lane, urgency)) return kFull;
  const std::size_t size = head.size_bytes() + body.size();
  const bool buffered = size > inline_size_;
  if (!buffered && lane.phase == Lane::Phase::open) {
    inline_send_.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED;
    const int error = send_quietly(lane, head, body);
    inline_send_.send_flags = IBV_SEND_INLINE;
    if (error != 0) {
      take_back(lane);
      return error;
    }
    lane.signalled = lane.posted;
    update_quiet_run(lane);
    return 0;
  }

  Request* const request = new_request(lane, size, buffered, urgency);
  if (request == nullptr) return kFull;
  if (!buffered) request->copy.reset(new (std::nothrow) std::byte[size]);
  std::byte* const bytes = buffered ? request->buffer.bytes : request->copy.get();
  if (bytes == nullptr) {
    release(lane, *request);
    starve();
    return kFull;
  }
  std::memcpy(bytes, head.data(), head.size_bytes());
  std::copy(body.begin(), body.end(), bytes + head.size_bytes());
  return submit(lane, *request);
}

int Sender::start(Lane& lane, Transfer& transfer) noexcept {
  if (!admits(lane, Urgency::ordinary)) return kFull;
  const bool writes = transfer.kind == Transfer::Kind::write;
  const bool buffered = transfer.registration == nullptr && transfer.kind != Transfer::Kind::flush &&
                        !(writes && transfer.size <= inline_size_);
  if (buffered && transfer.size > plan_.frame_size) return EMSGSIZE;
  Request* const request = new_request(lane, transfer.size, buffered, Urgency::ordinary);
  if (request == nullptr) return kFull;
  request->transfer = &transfer;
  if (buffered && writes) std::memcpy(request->buffer.bytes, transfer.local, transfer.size);
  return submit(lane, *request);
}

int Sender::post(const Lane& lane, const Request& request) const noexcept {
  const Transfer* const transfer = request.transfer;
  ibv_sge piece{address_of(request.buffer.bytes), request.size, request.buffer.key};
  ibv_send_wr work{.wr_id = id_of(request.number, transfer != nullptr ? kOther : kFrame),
                   .sg_list = &piece,
                   .num_sge = 1,
                   .opcode = IBV_WR_SEND,
                   .send_flags = IBV_SEND_SIGNALED};
  if (request.copy) {
    piece.addr = address_of(request.copy.get());
    work.send_flags |= IBV_SEND_INLINE;
  } else if (transfer != nullptr) {
    const bool writes = transfer->kind == Transfer::Kind::write;
    RemoteSpot remote = transfer->remote;
    if (transfer->kind == Transfer::Kind::flush) {
      remote = lane.flush_word;
      piece = {address_of(device_.flush_word().data()), sizeof(std::uint64_t),
               device_.flush_word().local_key()};
    } else if (request.buffer.bytes == nullptr) {
      piece.addr = address_of(transfer->local);
      if (writes && request.size <= inline_size_) {
        work.send_flags |= IBV_SEND_INLINE;
      } else {
        piece.lkey = static_cast<const VerbsRegistration*>(transfer->registration)->region->lkey;
      }
    }
    work.opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
    work.wr.rdma = {remote.address, static_cast<std::uint32_t>(remote.key)};
  }
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(lane.pair.get(), &work, &refused);
}

int Sender::post_held(const Lane& lane) const noexcept {
  for (const Request& request : lane.requests) {
    if (const int error = post(lane, request)) return error;
  }
  return 0;
}

int Sender::probe(Lane& lane) noexcept {
  if (room_ == 0 || lane.outstanding() == plan_.depth) return kFull;
  ibv_send_wr work{
      .wr_id = id_of(lane.posted + 1, kOther), .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  if (const int error = ibv_post_send(lane.pair.get(), &work, &refused_)) return error;
  --room_;
  lane.signalled = ++lane.posted;
  ++lane.others;
  update_quiet_run(lane);
  return 0;
}

bool Sender::reach(Lane& lane, const ibv_wc& completion) noexcept {
  const std::uint32_t earlier = number_of(completion) - 1 - lane.completed;
  if (earlier >= lane.outstanding()) return false;
  lane.completed += earlier;
  room_ += earlier;
  return true;
}

Transfer* Sender::finish(Lane& lane, const ibv_wc& completion) noexcept {
  ++lane.completed;
  ++room_;
  if ((completion.wr_id & kOther) == kOther) --lane.others;
  update_quiet_run(lane);
  if (lane.requests.empty() || lane.requests.front().number != lane.completed) return nullptr;

  Request& request = lane.requests.front();
  lane.requests.pop_front();
  Transfer* const transfer = request.transfer;
  if (transfer != nullptr && transfer->kind == Transfer::Kind::read && request.buffer.bytes != nullptr &&
      completion.status == IBV_WC_SUCCESS) {
    std::memcpy(transfer->local, request.buffer.bytes, request.size);
  }
  release(lane, request);
  return transfer;
}

Transfer* Sender::abandon(Lane& lane) noexcept {
  room_ += lane.outstanding();
  lane.completed = lane.signalled = lane.posted;
  lane.others = 0;
  while (!lane.requests.empty()) {
    Request& request = lane.requests.front();
    lane.requests.pop_front();
    Transfer* const transfer = request.transfer;
    release(lane, request);
    if (transfer != nullptr) return transfer;
  }
  return nullptr;
}

}  // namespace weft::verbs
