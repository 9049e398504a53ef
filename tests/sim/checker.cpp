#include "checker.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace weft::sim {
namespace {

using Kind = Call::Kind;
using test::View;

/// Fills memory that the provider has given back.
constexpr std::uint8_t kReturned = 0xdd;
constexpr std::uint64_t kProvenFlags = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

void require(bool condition, const Call& call, const char* what) {
  if (!condition) Checker::violation(call, what);
}

Buffer contents_of(const Call& call) {
  Buffer bytes(call.size);
  std::rotate_copy(call.memory.begin(), call.memory.begin() + static_cast<std::ptrdiff_t>(call.turn),
                   call.memory.end(), bytes.begin());
  return bytes;
}

bool same(View left, View right) { return std::equal(left.begin(), left.end(), right.begin(), right.end()); }

void give_back(Call& call) { std::fill(call.memory.begin(), call.memory.end(), kReturned); }

bool reported_sent(const Call& message) {
  return message.kind == Kind::send && message.done && message.error == 0;
}

/// What a place holds before any operation.
Buffer first_contents(const Call& call) { return test::pattern(call.size, ~call.place); }

/// Atomics add bytes, so one that is applied twice shows.
Buffer effect_of(const Call& call) {
  Buffer bytes = test::pattern(call.size, call.number);
  if (call.kind == Kind::atomic) {
    const Buffer first = first_contents(call);
    std::transform(bytes.begin(), bytes.end(), first.begin(), bytes.begin(), std::plus<std::uint8_t>());
  }
  return bytes;
}

}  // namespace

bool Call::matches(const Call& message) const {
  return message.kind == Kind::send && message.peer == node && (peer == kAnyNode || peer == message.node) &&
         tagged == message.tagged && ((tag ^ message.tag) & ~ignore) == 0;
}

void Checker::violation(const Call& call, const std::string& what) {
  constexpr std::array kNames{"send", "receive", "multi-receive", "peek", "write", "read", "atomic"};
  throw std::runtime_error(text("{} {} of node {} (peer {}, {} bytes, flags {:#x}, error {}) {}",
                                kNames.at(static_cast<std::size_t>(call.kind)), call.number, call.node,
                                call.peer, call.size, call.flags, call.error, what));
}

Call& Checker::prepare(Call call) {
  call.number = calls.size() + 1;
  call.memory = test::pattern(call.size, call.number);
  std::rotate(call.memory.begin(), call.memory.end() - static_cast<std::ptrdiff_t>(call.turn),
              call.memory.end());
  if (call.peer != kAnyNode) {
    call.insertions = fates[call.node].insertions[call.peer];
    call.region_changes = fates[call.peer].region_changes;
  }
  if (call.kind >= Kind::write && call.follows == nullptr) {
    const Buffer first = first_contents(call);
    std::copy(first.begin(), first.end(), fates[call.peer].memory.data() + call.place);
  }
  return calls.emplace_back(std::move(call));
}

void Checker::posted(ssize_t result) {
  Call& call = calls.back();
  if (result == 0) {
    if (call.unattended || (call.flags & FI_INJECT) != 0) give_back(call);
    call.done = call.unattended;
    return;
  }
  call.error = static_cast<int>(-result);
  const bool lacks_memory = result == -FI_ENOMEM && fates[call.node].troubled[call.node];
  require(result == -FI_EAGAIN || lacks_memory || (call.unattended && excused(call.node, call.peer)), call,
          "was refused for no reason");
  // Its number stays taken, so that any trace of it shows.
  give_back(call);
  call.done = true;
  call.taker = &call;
}

void Checker::trouble(int node, int other) {
  fates[node].troubled[other] = fates[other].troubled[node] = true;
}

void Checker::trouble_all(int node) {
  for (int other = 0; other < kMostNodes; ++other) trouble(node, other);
}

bool Checker::excused(int node, int other) const {
  return fates[node].troubled[other] || fates[node].closed || fates[other].closed;
}

bool Checker::excused(const Call& call, int error) const {
  if (error == FI_ECANCELED && call.cancelled) return true;
  if (call.peer == kAnyNode) return false;
  const std::size_t changes = fates[call.peer].region_changes;
  const bool region_went = call.kind >= Kind::write && (changes != call.region_changes || changes % 2 != 0);
  return excused(call.node, call.peer) || (error == FI_EACCES && region_went);
}

void Checker::completed(int node, const test::Completion& completion) {
  const auto number = reinterpret_cast<std::uintptr_t>(completion.op_context);
  if (number == 0 && completion.err != 0 && std::any_of(calls.begin(), calls.end(), [&](const Call& call) {
        return call.node == node && call.unattended && call.kind != Kind::send &&
               excused(call, completion.err);
      })) {
    return;
  }
  if (number - 1 >= calls.size())
    throw std::runtime_error("a completion is for no operation: " + completion.detail);
  Call& call = calls[number - 1];
  require(call.node == node && !call.done, call, "completed twice");
  call.error = completion.err;
  const bool has_message = call.receives() && (completion.flags & FI_REMOTE_CQ_DATA) != 0;
  if (has_message) {
    received(call, completion);
    if (call.kind == Kind::multi_receive) return;
  } else if (call.error != 0) {
    const bool found_nothing = call.kind == Kind::peek && call.error == FI_ENOMSG;
    if (!found_nothing && !excused(call, call.error))
      violation(call, "failed for no reason: " + completion.detail);
  } else if (call.receives()) {
    require(call.kind == Kind::multi_receive && completion.flags == FI_MULTI_RECV, call, "has no message");
  } else {
    transmitted(call);
  }
  call.done = true;
  give_back(call);
}

void Checker::received(Call& receive, const test::Completion& completion) {
  require(completion.data - 1 < calls.size(), receive, "got a message that nobody sent");
  Call& message = calls[completion.data - 1];
  require(receive.matches(message) && completion.tag == message.tag, receive,
          "got a message that it does not match");
  const bool only_looks = receive.kind == Kind::peek && (receive.flags & (FI_CLAIM | FI_DISCARD)) == 0;
  if (receive.claimed != nullptr) {
    require(receive.claimed == &message, receive, "got another message than it claimed");
  } else if (!only_looks) {
    require(message.taker == nullptr, message, "arrived twice, or although it was refused");
    message.taker = &receive;
    message.taken_at = completion.buf;
    if ((receive.flags & FI_CLAIM) != 0) receive.claimed = &message;
  }

  if (completion.err != 0 && completion.err != FI_ETRUNC) {
    if (!excused(message.node, message.peer))
      violation(receive, "failed for no reason: " + completion.detail);
    return;
  }
  require(completion.err != 0 || completion.source == static_cast<fi_addr_t>(message.node), receive,
          "has a wrong source");
  const bool copies = receive.kind != Kind::peek && (receive.flags & FI_DISCARD) == 0;
  const std::size_t size = copies ? std::min(message.size, receive.size) : message.size;
  require(completion.len == size && (completion.err == FI_ETRUNC) == (size < message.size), receive,
          "has a wrong length");
  if (!copies) return;
  const auto offset = static_cast<std::size_t>(
      receive.kind == Kind::multi_receive ? static_cast<std::uint8_t*>(completion.buf) - receive.memory.data()
                                          : 0);
  require(offset <= receive.size - size, receive, "has a message outside its buffer");
  Buffer expected = test::pattern(message.size, message.number);
  expected.resize(size);
  const Buffer contents = contents_of(receive);
  require(same(View(contents).subspan(offset, size), expected), receive, "holds wrong data");
}

View Checker::place_of(const Call& call) const {
  return View(fates[call.peer].memory).subspan(call.place, call.size);
}

void Checker::transmitted(const Call& call) const {
  if (call.kind == Kind::send) return;
  if (call.follows != nullptr) {
    const Call& write = *call.follows;
    require(write.done || excused(write, FI_EACCES), call, "passed its fence");
    require(!write.done || write.error != 0 || excused(call.node, call.peer) ||
                same(contents_of(call), effect_of(write)),
            call, "missed the write before its fence");
  } else if (call.kind == Kind::read || (call.flags & FI_READ) != 0) {
    require(same(contents_of(call), first_contents(call)), call, "holds wrong data");
  }
  if (call.kind != Kind::read && (call.flags & FI_DELIVERY_COMPLETE) != 0) {
    require(same(place_of(call), effect_of(call)), call, "completed before it had its effect");
  }
}

bool Checker::must_arrive(const Call& message) const {
  return reported_sent(message) && !fates[message.peer].closed &&
         (!fates[message.node].troubled[message.peer] || (message.flags & kProvenFlags) != 0);
}

const Call* Checker::outstanding() const {
  const auto found = std::find_if(calls.begin(), calls.end(), [&](const Call& call) {
    if (must_arrive(call) && call.taker == nullptr) return true;
    // An inject has no completion to wait for, but its set-up may need time to be tried again.
    if (call.unattended && call.done && call.error == 0 && call.kind >= Kind::write && call.taker != &call &&
        !excused(call, FI_EACCES)) {
      return !same(place_of(call), effect_of(call));
    }
    if (call.done || fates[call.node].closed) return false;
    if (call.cancelled || (call.kind != Kind::receive && call.kind != Kind::multi_receive)) return true;
    return call.peer != kAnyNode && fates[call.peer].killed &&
           call.insertions == fates[call.node].insertions[call.peer];
  });
  return found != calls.end() ? &*found : nullptr;
}

void Checker::check_order(const Call& message) const {
  const Call& receive = *message.taker;
  for (const Call& earlier : calls) {
    if (&earlier == &message) return;
    if (earlier.node != message.node || !reported_sent(earlier) || !receive.matches(earlier)) continue;
    if (earlier.insertions != message.insertions) continue;
    if (earlier.taker == nullptr) {
      const Fate& receiver = fates[message.peer];
      require(receiver.closed || receiver.insertions[message.node] != 0, message, "overtook a lost message");
    } else {
      require(
          std::pair(earlier.taker->number, earlier.taken_at) <= std::pair(receive.number, message.taken_at),
          message, "overtook an earlier message");
    }
  }
}

void Checker::conclude() const {
  for (const Call& call : calls) {
    require(!call.done || test::holds_only(call.memory, kReturned), call,
            "had its memory written after its end");
    if (call.kind == Kind::send && call.taker != nullptr && call.taker != &call) check_order(call);
    if (call.kind < Kind::write || call.follows != nullptr) continue;
    if (call.kind == Kind::read || call.taker == &call) {
      require(same(place_of(call), first_contents(call)), call, "changed the target's memory");
    } else if (call.done && call.error == 0 && !(call.unattended && excused(call, FI_EACCES))) {
      require(same(place_of(call), effect_of(call)), call, "did not have its effect");
    }
  }
}

}  // namespace weft::sim
