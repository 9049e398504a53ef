#include "proto/target.hpp"

#include "proto/atomic_math.hpp"

namespace weft {
namespace {

[[gnu::cold, gnu::noinline]] void send_refusal(Connection& connection, const wire::Request& request,
                                               int error, std::size_t unanswered) noexcept {
  connection.reply(wire::Refusal{{wire::Kind::refusal, 0, request.lead.task()},
                                 static_cast<std::uint64_t>(error),
                                 request.key,
                                 unanswered});
}

/// For the request that has just arrived.
void refuse_request(Connection& connection, const wire::Request& request, int error,
                    std::size_t unanswered) noexcept {
  connection.refused = request.lead.task();
  send_refusal(connection, request, error, unanswered);
}

[[gnu::noinline]] void tell_native_key(Connection& connection, RegionCopy& copy) {
  Engine& engine = connection.engine;
  wire::require(connection.lane.traits.level == Level::one_sided,
                "it asks for a native key on a link without any");
  const Region& region = copy.region;
  copy.asked_for_key = true;
  connection.keys().told.insert(region.key);
  // An adapter counts nothing for us.
  if (engine.counters.remote_read != nullptr || engine.counters.remote_write != nullptr) return;
  if (const NativeKey* const key = engine.regions.native_key(copy, *connection.lane.cache)) {
    const std::uint64_t rights = (region.access.remote_read ? wire::kReadable : 0) |
                                 (region.access.remote_write ? wire::kWritable : 0);
    connection.reply(wire::NativeKey{
        {wire::Kind::native_key, rights}, region.key, region.base, region.memory.size(), key->spot()});
  }
}

/// The region that the request may use, or null once it has been refused.
RegionView* authorise(Connection& connection, const wire::Request& request, Access access,
                      std::size_t unanswered) {
  RegionView* const view = connection.engine.regions.find(request.key);
  if (view == nullptr || !view->allows(request.address, request.remaining, access)) {
    refuse_request(connection, request, FI_EACCES, unanswered);
    return nullptr;
  }
  if (request.lead.has(wire::kWantsKey)) tell_native_key(connection, *view->copy);
  return view;
}

/// Whether an earlier part of this operation was refused. Its later parts must then have no effect.
bool follows_refusal(Connection& connection, const wire::Request& request, std::size_t unanswered) noexcept {
  if (request.offset == 0) connection.refused = 0;
  if (connection.refused == 0 || connection.refused != request.lead.task()) return false;
  if (unanswered != 0 || request.lead.has(wire::kWantsKey))
    refuse_request(connection, request, FI_EACCES, unanswered);
  return true;
}

/// Counts and reports a part of `size` bytes that has been carried out. `flags` are those of its completion.
void report(Connection& connection, const wire::Request& request, std::size_t size, std::uint64_t flags,
            const RegionView* modified) noexcept {
  Engine& engine = connection.engine;
  if (modified != nullptr && modified->counter() != nullptr && size == request.remaining) {
    modified->counter()->count(false);
  }
  if (!request.lead.has(wire::kLast)) return;
  const bool with_data = request.lead.has(FI_REMOTE_CQ_DATA);
  const fi_cq_tagged_entry entry{
      .flags = flags | FI_REMOTE_CQ_DATA, .len = request.offset + size, .data = request.data};
  const fi_addr_t source =
      with_data && engine.options.reports_sources ? engine.peers.index_of(connection.peer) : FI_ADDR_NOTAVAIL;
  engine.receives.succeed(
      with_data ? engine.receives.effective(FI_COMPLETION) : 0, {entry, source},
      (flags & FI_REMOTE_READ) != 0 ? engine.counters.remote_read : engine.counters.remote_write);
}

/// A read that is being answered.
struct Reading {
  /// Returns false if the link is full. `view` is what has the key now.
  bool send(Connection& connection, RegionView* view) {
    Engine& engine = connection.engine;
    while (sent != request.remaining) {
      const bool gone = view == nullptr || view->serial != serial;
      const std::size_t offset = gone ? 0 : request.address - view->base + sent;
      const std::size_t size =
          std::min(request.remaining - sent, fragment_size(connection, request.remaining));
      if (gone || !view->backed(offset, size, false)) {
        send_refusal(connection, request, gone ? FI_EACCES : FI_EFAULT, request.remaining - sent);
        return true;
      }
      const Bytes body = engine.gather(view->memory(), offset, size);
      if (!connection.send(wire::Chunk{{wire::Kind::chunk, 0, request.lead.task()}, request.offset + sent},
                           body))
        return false;
      sent += body.size();
    }
    report(connection, request, sent, FI_RMA | FI_REMOTE_READ, nullptr);
    return true;
  }

  wire::Request request;
  std::uint64_t serial;
  std::size_t sent = 0;
};

class ReadAnswer final : public Answer {
 public:
  ReadAnswer(Connection& owner, const Reading& reading) : Answer(owner), reading_(reading) {}

  bool push() override {
    // The region may have been closed, or its key reused, since the last call.
    if (!reading_.send(connection, connection.engine.regions.find(reading_.request.key))) return false;
    retire();
    return true;
  }

 private:
  Reading reading_;
};

/// Applies one atomic request, in portions whose old values fit a frame.
void run_atomic(Connection& connection, const wire::Frame<wire::Request>& frame, const Pieces& memory,
                std::size_t start, std::size_t size) noexcept {
  const wire::Lead lead = frame.head.lead;
  const std::size_t element = atomic_element_size(lead.datatype());
  const std::size_t inputs = atomic_inputs(lead.operation());
  std::byte* const old = lead.has(wire::kFetch) ? connection.engine.scratch.data() : nullptr;
  for (std::size_t done = 0; done != size;) {
    const std::size_t room = std::min(connection.channel->max_body, Engine::kScratchSize);
    const std::span<std::byte> run =
        memory.run(start + done, size - done <= room ? size - done : room - room % element);
    apply_atomic(lead.datatype(), lead.operation(), run, inputs >= 1 ? frame.body.data() + done : nullptr,
                 inputs == 2 ? frame.body.data() + size + done : nullptr, old);
    if (old != nullptr) {
      connection.reply(wire::Chunk{{wire::Kind::chunk, 0, lead.task()}, frame.head.offset + done},
                       {old, run.size()});
    }
    done += run.size();
  }
}

void tell_revoked(Engine& engine, std::uint64_t key) noexcept {
  for (Connection& connection : engine.connections) {
    if (connection.key_exchange && connection.key_exchange->told.erase(key) != 0) {
      connection.reply(wire::RevokeKey{wire::Kind::revoke_key, key});
    }
  }
}

}  // namespace

[[gnu::flatten]] void on_write(Connection& connection, const wire::Frame<wire::Request>& frame) {
  const wire::Request& request = frame.head;
  wire::require(frame.body.size() <= request.remaining, "a write is longer than it says");
  if (follows_refusal(connection, request, 0)) return;
  // An empty write touches nothing, so as on an adapter its key need not be valid.
  RegionView* view = nullptr;
  if (request.remaining == 0) {
    view = connection.engine.regions.find(request.key);
  } else {
    view = authorise(connection, request, {.remote_write = true}, 0);
    if (view == nullptr) return;
    const std::size_t offset = request.address - view->base;
    if (!view->backed(offset, frame.body.size(), true))
      return refuse_request(connection, request, FI_EFAULT, 0);
    view->memory().write_fragment(offset, frame.body, request.offset, request.offset + request.remaining);
  }
  report(connection, request, frame.body.size(), FI_RMA | FI_REMOTE_WRITE,
         view != nullptr && view->access.remote_write ? view : nullptr);
}

[[gnu::flatten]] void on_read(Connection& connection, const wire::Request& request) {
  if (request.remaining == 0) return report(connection, request, 0, FI_RMA | FI_REMOTE_READ, nullptr);
  if (follows_refusal(connection, request, request.remaining)) return;
  RegionView* const view = authorise(connection, request, {.remote_read = true}, request.remaining);
  if (view == nullptr) return;
  Reading reading{request, view->serial};
  if (connection.replies.empty() && connection.streams.empty() && reading.send(connection, view)) return;
  connection.streams.push_back(start_task<ReadAnswer>(connection, reading));
  connection.schedule();
}

[[gnu::flatten]] void on_atomic(Connection& connection, const wire::Frame<wire::Request>& frame) {
  const wire::Request& request = frame.head;
  const bool fetches = request.lead.has(wire::kFetch);
  const std::size_t inputs = atomic_inputs(request.lead.operation());
  const AtomicCall call = !fetches ? AtomicCall::base : inputs == 2 ? AtomicCall::compare : AtomicCall::fetch;
  wire::require(atomic_valid(request.lead.datatype(), request.lead.operation(), call),
                "an atomic operation is unknown");
  const std::size_t element = atomic_element_size(request.lead.datatype());
  const std::size_t size = inputs == 0 ? request.remaining : frame.body.size() >> (inputs - 1);
  // Element sizes are powers of two.
  wire::require(size <= request.remaining && size <= limits::kAtomicBytes && (size & (element - 1)) == 0,
                "an atomic operation has a wrong size");

  const std::size_t unanswered = fetches ? size : 0;
  const std::uint64_t flags = FI_ATOMIC | (fetches ? FI_REMOTE_READ : FI_REMOTE_WRITE);
  if (follows_refusal(connection, request, unanswered)) return;
  if (request.remaining == 0) return report(connection, request, 0, flags, nullptr);
  RegionView* const view =
      authorise(connection, request, {.remote_read = fetches, .remote_write = inputs != 0}, unanswered);
  if (view == nullptr) return;

  const std::size_t offset = request.address - view->base;
  const Pieces memory = view->memory();
  bool splits_an_element = false;
  if (!memory.begins_with_run(offset + size)) {
    memory.for_each_run(offset, size,
                        [&](Bytes run) { splits_an_element |= (run.size() & (element - 1)) != 0; });
  }
  if (splits_an_element) return refuse_request(connection, request, FI_EACCES, unanswered);
  if (!view->backed(offset, size, inputs != 0))
    return refuse_request(connection, request, FI_EFAULT, unanswered);
  run_atomic(connection, frame, memory, offset, size);
  report(connection, request, size, flags, inputs != 0 ? view : nullptr);
}

void forget_region(Engine& engine, std::uint64_t key) noexcept {
  if (engine.regions.forget(key)) tell_revoked(engine, key);
}

void drop_stale_registrations(Engine& engine) noexcept {
  engine.regions.drop_stale_keys([&](std::uint64_t key) { tell_revoked(engine, key); });
  for (const Lane* lane : engine.lanes()) {
    if (lane->cache) lane->cache->drop_stale();
  }
}

}  // namespace weft
