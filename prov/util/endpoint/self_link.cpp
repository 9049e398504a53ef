#include "endpoint/self_link.hpp"

#include <vector>

#include "proto/engine.hpp"

namespace weft {
namespace {

class SelfLink final : public Link, private Channel {
 public:
  explicit SelfLink(Lane& lane) noexcept : lane_(lane) { max_body = kMaxBody; }

  [[nodiscard]] LinkTraits traits() const noexcept override { return {}; }
  void write_address(std::span<std::byte> /*part*/) const override {}
  void start(const Address& /*self*/) override {}

  Channel& connect(const Address& /*peer*/) override {
    // With the room taken now, send() cannot fail for lack of memory.
    for (Words* words : {&queued_, &delivering_}) words->reserve(kCapacity);
    state_ = State::opening;
    return *this;
  }

  void poll() noexcept override {
    if (state_ == State::opening) {
      state_ = State::open;
      lane_.on_ready(*this);
    }
    if (!queued_.empty()) deliver();
    if (state_ == State::closing) {
      state_ = State::closed;
      queued_.clear();
      lane_.on_closed(*this, {FI_ECONNABORTED, "the endpoint gave up its path to itself"});
    }
  }

  [[nodiscard]] bool drained() noexcept override { return true; }
  /// It has none: send() stirs the engine instead.
  [[nodiscard]] int wait_descriptor() const noexcept override { return -1; }
  [[nodiscard]] bool arm() noexcept override {
    return queued_.empty() && (state_ == State::open || state_ == State::closed);
  }

 private:
  enum class State : std::uint8_t { closed, opening, open, closing };
  /// Each frame is its size in bytes, then its bytes, padded to whole words.
  using Words = std::vector<std::uint64_t>;

  static constexpr std::size_t kMaxBody = std::size_t{32} << 10;
  static constexpr std::size_t kCapacity = (std::size_t{256} << 10) / 8;

  static std::size_t words_for(std::size_t bytes) noexcept { return (bytes + 7) / 8; }

  using Channel::start;

  bool send(Head head, Bytes body, Urgency /*urgency*/) noexcept override {
    const std::size_t body_at = queued_.size() + 1 + head.size();
    if (body_at + words_for(body.size()) > kCapacity) return false;
    queued_.push_back(head.size_bytes() + body.size());
    queued_.insert(queued_.end(), head.begin(), head.end());
    queued_.resize(body_at + words_for(body.size()));
    copy_bytes(reinterpret_cast<std::byte*>(queued_.data() + body_at), body.data(), body.size());
    lane_.engine.stir();
    return true;
  }

  void close() noexcept override { state_ = State::closing; }

  void deliver() noexcept {
    queued_.swap(delivering_);
    for (std::size_t at = 0; at != delivering_.size() && state_ == State::open;
         at += 1 + words_for(delivering_[at])) {
      lane_.on_frame(*this, {reinterpret_cast<const std::byte*>(&delivering_[at + 1]), delivering_[at]});
    }
    delivering_.clear();
  }

  Lane& lane_;
  State state_ = State::closed;
  Words queued_;
  Words delivering_;
};

}  // namespace

std::unique_ptr<Link> make_self_link(Lane& lane) { return std::make_unique<SelfLink>(lane); }

}  // namespace weft
