// A connection as the framework sees it.
#pragma once

#include "verbs/connector.hpp"

namespace weft::verbs {

/// The members added here belong to the caller's thread.
class VerbsChannel final : public Channel, public Connection {
 public:
  struct Services {
    Control& control;
    Connector& connector;
  };

  VerbsChannel(Sender& sender, const Services& services, const Address& address, const Route& way,
               std::uint64_t number, std::uint32_t first_request);

  [[nodiscard]] static VerbsChannel& of(Connection& connection) noexcept {
    return static_cast<VerbsChannel&>(connection);
  }

  [[nodiscard]] bool send(Head head, Bytes body, Urgency urgency) noexcept override;
  [[nodiscard]] bool start(Transfer& transfer) noexcept override;
  void close() noexcept override;

  /// Posts a probe on the lane for messages, if it is open and has room.
  void probe() noexcept;
  /// Takes a held lane over if the control thread has finished with it.
  void take_over(Lane& lane) noexcept;
  /// Takes no more frames or transfers.
  void shut() noexcept;
  /// Breaks the connection.
  void fail(const Failure& cause, Letter::Kind notice = Letter::Kind::broken) noexcept;

  /// The host knows of it and takes its frames.
  bool delivering = false;
  /// on_accepted or on_ready has been called.
  bool announced = false;
  /// The host has called close().
  bool given_up = false;
  /// Frames that came before the host could be told of the channel, newest first.
  ReceiveBuffer* early_frames = nullptr;
  ListHook in_turn;

 private:
  [[gnu::noinline]] bool send_slowly(Head head, Bytes body, Urgency urgency) noexcept;
  [[gnu::cold, gnu::noinline]] bool quiet_send_failed(int error) noexcept;
  template <typename Post>
  bool submit(Lane& lane, Post post) noexcept;
  /// Takes the result of one of the Sender's calls, and returns whether that succeeded.
  bool accepted(int result) noexcept;

  Sender& sender_;
  const Services& services_;
};

}  // namespace weft::verbs
