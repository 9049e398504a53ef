// The sending side of one reliable queue pair.
#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/slist.hpp>
#include <boost/intrusive/unordered_set_hook.hpp>

#include "fi/link.hpp"
#include "verbs/handles.hpp"

namespace weft::verbs {

struct Connection;

using ListHook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <typename T, ListHook T::*Hook>
using List = boost::intrusive::list<T, boost::intrusive::member_hook<T, ListHook, Hook>,
                                    boost::intrusive::constant_time_size<false>>;

struct SendBuffer {
  std::byte* bytes = nullptr;
  std::uint32_t key = 0;
};

/// A work request that holds something, or that waits for its queue pair. Always signalled.
struct Request
    : boost::intrusive::slist_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  std::uint32_t number = 0;
  std::uint32_t size = 0;
  /// Null for a frame.
  Transfer* transfer = nullptr;
  SendBuffer buffer;
  /// A frame that will go inline.
  std::unique_ptr<std::byte[]> copy;
};

/// Work requests are numbered in order, and a completion covers all up to its own. Numbers wrap.
///
/// While a lane is `held` it is shared under the control lock: the caller's thread queues requests, and the
/// control thread posts them when it sets `connected`. After that it belongs to the caller's thread.
struct Lane : boost::intrusive::unordered_set_base_hook<> {
  enum class Phase : std::uint8_t {
    held,
    open,
    /// Takes no new requests.
    shut,
    /// A request has failed, so no later one counts as done.
    failed,
  };

  /// Numbers start at `first`, so that a stray completion from an earlier queue pair is out of range.
  Lane(Connection& owner, std::uint32_t first)
      : posted(first), quiet_until(first), completed(first), signalled(first), connection(owner) {}

  [[nodiscard]] std::uint32_t outstanding() const noexcept { return posted - completed; }
  /// Frames that are not known to have arrived.
  [[nodiscard]] bool has_frames() const noexcept { return outstanding() != others; }
  [[nodiscard]] bool awaits_completion() const noexcept { return signalled != completed; }

  PairHandle pair;
  std::uint32_t posted;
  /// Until `posted` gets here, a frame may go inline and unsignalled with no other check on the lane.
  std::uint32_t quiet_until;
  std::uint32_t completed;
  std::uint32_t signalled;
  /// Outstanding transfers and probes.
  std::uint16_t others = 0;
  std::uint16_t buffers = 0;
  /// That of `pair`, once the caller's thread has indexed the lane.
  std::uint32_t pair_number = 0;
  Phase phase = Phase::held;
  bool connected = false;
  Connection& connection;
  boost::intrusive::slist<Request, boost::intrusive::cache_last<true>,
                          boost::intrusive::constant_time_size<false>>
      requests;
  RemoteSpot flush_word;
  /// Under the control lock: linked from the making of `pair` until the lane is indexed.
  ListHook unindexed;
};

}  // namespace weft::verbs
