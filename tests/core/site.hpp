// A core link with no framework above it, and a record of all that it reports.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "core_link.hpp"
#include "support/bytes.hpp"

namespace weft::test {

class Site final : public LinkHost {
 public:
  struct Ending {
    int error;
    std::string cause;
    bool can_reconnect;
    /// How many frames had been reported by then.
    std::size_t frames;
  };

  explicit Site(std::chrono::milliseconds peer_timeout = std::chrono::seconds(60));
  ~Site();

  /// Polls every Site of this process that is not paused until `condition` holds. Throws after a long time.
  static void run_until(const std::function<bool()>& condition);
  static void run_for(std::chrono::milliseconds time);

  /// Connects and waits for the answer.
  Channel& reach(const Address& peer);
  /// Sends the frame that numbered_frame() describes, unless the channel is full.
  static bool offer(Channel& channel, std::uint64_t number, std::size_t body_size = 8);
  static void send(Channel& channel, std::uint64_t number, std::size_t body_size = 8);
  static Buffer numbered_frame(std::uint64_t number, std::size_t body_size = 8);

  [[nodiscard]] std::unique_ptr<Registration> enroll(View memory, Access access) const;

  std::shared_ptr<Control> control;
  std::unique_ptr<Link> link;
  Address address;
  bool paused = false;
  /// Closes a channel from inside the report of the frame that makes this many.
  std::size_t close_at_frame = 0;

  std::vector<Channel*> accepted;
  std::size_t ready = 0;
  std::vector<Buffer> frames;
  std::map<const Transfer*, int> transfers;
  std::vector<Ending> endings;

 private:
  void on_accepted(Channel& channel, const Address&) noexcept override { accepted.push_back(&channel); }
  void on_ready(Channel&) noexcept override { ++ready; }
  void on_frame(Channel& channel, Bytes frame) noexcept override;
  void on_transfer(Channel&, Transfer& transfer, int error) noexcept override {
    transfers[&transfer] = error;
  }
  void on_closed(Channel& channel, const Closure& closure) noexcept override;
};

}  // namespace weft::test
