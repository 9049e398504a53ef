#include "shm_link.hpp"

#include <mutex>
#include <optional>

#include "base/process.hpp"
#include "channel_table.hpp"

namespace weft::shm {
namespace {

class ShmLink final : public Link {
 public:
  /// Under the control lock, which comes before the process lock: handlers open descriptors.
  explicit ShmLink(const LinkContext& context)
      : control_(context.control),
        hub_(shared_in_process<Hub>(control_)),
        poller_(context, Doorbell(segment_.data())),
        channels_(std::in_place, context, *hub_, segment_, poller_) {}

  ~ShmLink() override {
    const std::lock_guard guard(control_);
    channels_.reset();
    hub_.reset();
  }

  LinkTraits traits() const noexcept override {
    return {.level = Level::frames, .eager_limit = kEagerLimit, .least_fragment = kLeastFragment};
  }

  void write_address(std::span<std::byte> part) const override {
    const LocalAddress address = hub_->address();
    std::memcpy(part.data(), &address, sizeof address);
  }

  void start(const Address& self) override { channels_->start(self); }
  Channel& connect(const Address& peer) override { return channels_->connect(peer); }

  void poll() noexcept override {
    if (channels_->has_news()) [[unlikely]]
      channels_->report();
    poller_.poll();
  }

  bool drained() noexcept override { return channels_->drained(); }
  int wait_descriptor() const noexcept override { return poller_.wake_socket().descriptor(); }
  bool arm() noexcept override { return poller_.arm() && !channels_->has_news(); }

 private:
  Control& control_;
  std::shared_ptr<Hub> hub_;
  Segment segment_;
  Poller poller_;
  std::optional<ChannelTable> channels_;
};

constexpr std::array kSettings{kDirectCopy};

LinkSurvey survey() {
  LoanRules::requested_use();
  try {
    host_hint();
  } catch (const Error& error) {
    return {.state = LinkSurvey::State::down, .cause = error.what()};
  }
  return {.state = LinkSurvey::State::usable};
}

std::unique_ptr<Link> open_link(const LinkContext& context) {
  const std::lock_guard guard(context.control);
  return std::make_unique<ShmLink>(context);
}

}  // namespace

constinit const LinkType kLinkType{"shm", kLinkCode, Reach::local, kSettings, survey, open_link};

}  // namespace weft::shm
