#include "fabric/provider.hpp"

#include <cstring>
#include <deque>

#include "cases/messages.hpp"
#include "cases/one_sided.hpp"
#include "cases/queues.hpp"
#include "cases/wake_up.hpp"
#include "fabric/window.hpp"

namespace weft::bench {
namespace {

Needs needs_of(Kind kind) {
  switch (kind) {
    case Kind::kRead:
    case Kind::kWrite:
    case Kind::kKeys:
      return {.extra_caps = FI_RMA};
    case Kind::kFetchAdd:
      return {.extra_caps = FI_ATOMIC};
    case Kind::kMultiReceive:
      return {.extra_caps = FI_MSG | FI_MULTI_RECV};
    case Kind::kThreadSafe:
      return {.threading = FI_THREAD_SAFE};
    case Kind::kWakeUp:
      return {.wait_object = FI_WAIT_UNSPEC};
    default:
      return {};
  }
}

/// One message each way, which also sets up whatever the provider sets up on first use.
void greet(Session& session, Endpoint& endpoint, std::uint32_t peer) {
  const std::uint64_t sent = session.own_pattern();
  std::uint64_t received = 0;
  const Envelope envelope{.peer = peer};
  if (!session.leads()) endpoint.send(&sent, sizeof sent, envelope);
  endpoint.receive(&received, sizeof received, envelope);
  if (session.leads()) endpoint.send(&sent, sizeof sent, envelope);
  require(received == session.peer_pattern(), "the first message arrived damaged");
}

/// Gives the leader more peers, all connected. They are endpoints in the follower, to whom they are returned.
std::deque<Endpoint> add_peers(Session& session, Endpoint& endpoint, std::size_t count) {
  std::deque<Endpoint> others;
  for (std::uint32_t peer = 1; peer <= count; ++peer) {
    Endpoint& mine = session.leads() ? endpoint : others.emplace_back(endpoint.domain());
    mine.add_peer(session.exchange(mine.address()));
    greet(session, mine, session.leads() ? peer : 0);
  }
  return others;
}

void many_senders(Session& session, Endpoint& endpoint, std::size_t count) {
  std::deque<Endpoint> senders = add_peers(session, endpoint, count);
  Buffer out = session.payload(8);
  Buffer in(session.leads() ? 8 : 0);
  std::vector<Endpoint::Request> requests(kWindow);
  const auto receive_window = [&] {
    std::uint32_t sender = 0;
    for (auto& request : requests) {
      sender = sender == count ? 1 : sender + 1;
      endpoint.start_receive(request, in.data(), in.size(), {.peer = sender});
    }
    endpoint.wait_all(requests);
    send_signal(endpoint);
  };
  const auto send_window = [&] {
    Endpoint::Request& acknowledged = requests.front();
    endpoint.start_receive(acknowledged, nullptr, 0, kSignal);
    for (std::size_t i = 0; i < kWindow / count; ++i) {
      for (Endpoint& sender : senders) sender.send(out.data(), out.size(), kPayload);
    }
    for (auto sender = senders.begin(); acknowledged.pending; endpoint.progress()) {
      sender->progress();
      if (++sender == senders.end()) sender = senders.begin();
    }
  };
  session.measure(
      {.operations = kWindow, .run = session.repeat(receive_window, send_window), .incoming = &in});
}

/// A stream of untagged messages into two buffers, each posted again when the provider releases it.
void multi_receive(Session& session, Endpoint& endpoint) {
  struct Slab {
    fi_context2 context;
    Buffer buffer{1 << 20};
  };
  // Still posted when the case ends, and until the endpoint is replaced.
  static std::array<Slab, 2> slabs;
  const auto post = [&](Slab& slab) {
    const iovec space{slab.buffer.data(), slab.buffer.size()};
    const fi_msg message{&space, nullptr, 1, FI_ADDR_UNSPEC, &slab};
    check(fi_recvmsg(endpoint.get(), &message, FI_MULTI_RECV | FI_COMPLETION), "fi_recvmsg");
  };
  const std::size_t least_space = 16384;
  check(fi_setopt(&endpoint.get()->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least_space,
                  sizeof least_space),
        "fi_setopt");
  if (!session.leads()) std::for_each(slabs.begin(), slabs.end(), post);

  Buffer out = session.payload(8);
  Buffer in(session.leads() ? 0 : 8);
  const auto send_window = [&] {
    for (std::size_t i = 0; i < kWindow; ++i) {
      endpoint.submit("fi_inject",
                      [&] { return fi_inject(endpoint.get(), out.data(), 8, endpoint.first_peer()); });
    }
    await_signal(endpoint);
  };
  const auto receive_window = [&] {
    for (std::size_t arrived = 0; arrived < kWindow;) {
      for (const auto& entry : endpoint.read_completions()) {
        if (entry.len != 0 && ++arrived == kWindow) std::memcpy(in.data(), entry.buf, 8);
        if (entry.flags & FI_MULTI_RECV) post(*static_cast<Slab*>(entry.op_context));
      }
    }
    send_signal(endpoint);
  };
  // Endpoint::progress() would take the slabs for requests, and miss their release.
  if (!session.leads()) session.keep_progressing([&endpoint] { endpoint.progress_only(); });
  session.measure(
      {.operations = kWindow, .run = session.repeat(send_window, receive_window), .incoming = &in});
}

void wake_from_blocking_read(Session& session, Endpoint& endpoint) {
  const auto ring = [&](Buffer& out) { endpoint.send(out.data(), out.size(), kPayload); };
  const auto sleep_and_receive = [&](Buffer& in) {
    Endpoint::Request request;
    endpoint.start_receive(request, in.data(), in.size(), kPayload);
    endpoint.sleep_on(request);
  };
  wake_up(session, endpoint, ring, sleep_and_receive);
}

}  // namespace

void ProviderRunner::run(const Case& chosen) {
  const Needs needs = needs_of(chosen.kind);
  const Stopwatch watch;
  if (!reusable_ || domain_->needs != needs) connect(needs);
  Endpoint& endpoint = *endpoint_;
  session_.keep_progressing([&endpoint] { endpoint.progress(); });
  // Whatever leaves more behind than an ordinary message does is followed by a new endpoint.
  reusable_ = chosen.count == 1 && chosen.kind != Kind::kMultiReceive;

  if (run_message_case(session_, endpoint, chosen) || run_queue_case(session_, endpoint, chosen)) return;
  switch (chosen.kind) {
    case Kind::kStartup:
      return session_.report_once(watch.elapsed());
    case Kind::kMultiReceive:
      return multi_receive(session_, endpoint);
    case Kind::kWakeUp:
      return wake_from_blocking_read(session_, endpoint);
    case Kind::kSenders:
      return many_senders(session_, endpoint, chosen.count);
    case Kind::kIdlePeers: {
      const auto idle = add_peers(session_, endpoint, chosen.count);
      return latency(session_, endpoint, chosen.bytes);
    }
    default:
      return one_sided<FabricWindow>(session_, endpoint, chosen);
  }
}

void ProviderRunner::connect(const Needs& needs) {
  endpoint_.reset();
  domain_.emplace(session_.order().provider, needs);
  Endpoint& endpoint = endpoint_.emplace(*domain_);
  endpoint.add_peer(session_.exchange(endpoint.address()));
  greet(session_, endpoint, 0);
}

}  // namespace weft::bench
