#pragma once

#include "verbs/channel.hpp"

namespace weft::verbs {

/// An idle queue pair never notices that its peer has gone, so each is probed once in a quarter of the peer
/// timeout, a few at every tick. The timer only calls for attention: the caller's thread posts.
class Keepalive {
 public:
  Keepalive(const LinkContext& context, Attention& attention, const Sender& sender);

  /// With the control lock held. Adding a channel twice does nothing.
  void add(VerbsChannel& channel) noexcept;
  void remove(VerbsChannel& channel) noexcept;
  /// With the control lock held: notes what the ticks since the last call have made due.
  void count_ticks() noexcept;

  /// Whether probes are due that the completion queue had no room for.
  [[nodiscard]] bool behind() const noexcept { return due_ != 0; }
  void probe_due() noexcept;

  [[nodiscard]] auto& channels() noexcept { return channels_; }

 private:
  Control::Clock::duration tick_;
  const Sender& sender_;
  List<VerbsChannel, &VerbsChannel::in_turn> channels_;
  std::size_t due_ = 0;
  // Under the control lock.
  std::size_t count_ = 0;
  /// In fractions of a probe.
  std::size_t earned_ = 0;
  std::unique_ptr<Control::Timer> timer_;
};

}  // namespace weft::verbs
