// A complete link over unix sockets, and the provider "seqpacket" that it makes. A frame is one packet.
// fi_weft_link(3) says how to build and test it.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "fi/descriptor.hpp"
#include "fi/provider.hpp"

namespace {

using namespace weft;

constexpr std::uint8_t kCode = 128;
constexpr std::size_t kMaxBody = 16 << 10;
constexpr int kSocketType = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kOrdinaryRoom = 96 << 10;
constexpr int kReplyRoom = 2 * kOrdinaryRoom;
constexpr int kBatch = 16;

/// The dialler's first packet. The other side's is one byte of welcome.
struct Hello {
  EndpointId to;
  Address from;
};
static_assert(sizeof(Hello) == 72);

/// Abstract names are public, so ours is random and says nothing of the EndpointId.
using Name = decltype(Address::local);

bool attach(int (*call)(int, const sockaddr*, socklen_t), int socket, const Name& name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  std::memcpy(address.sun_path + 1, name.data(), name.size());
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

bool same_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

bool readable(int descriptor) {
  pollfd wanted{.fd = descriptor, .events = POLLIN, .revents = 0};
  return poll(&wanted, 1, 0) != 0;
}

/// The link's wait descriptor, which tells poll() where to look too.
struct Events {
  Events() { add(latch.descriptor(), nullptr); }

  /// Keeps the descriptor readable until the next arm(), even once the sockets have been emptied.
  void wake() noexcept {
    if (std::exchange(armed, false)) latch.raise();
  }

  void add(int descriptor, void* owner) const {
    set.add(descriptor);
    want(descriptor, EPOLLIN, owner);
  }

  void want(int descriptor, std::uint32_t wanted, void* owner) const noexcept {
    epoll_event event{.events = wanted, .data = {.ptr = owner}};
    epoll_ctl(set.descriptor(), EPOLL_CTL_MOD, descriptor, &event);
  }

  DescriptorSet set;
  Signal latch;
  bool armed = false;
  /// A connection has finished, and the host does not know yet.
  bool finished = false;
};

class Connection final : public Channel {
 public:
  enum class State { dialled, answered, open };

  Connection(Events& events, Descriptor socket, State state)
      : events_(events), socket_(std::move(socket)), state_(state) {
    max_body = kMaxBody;
    set_room(kOrdinaryRoom);
    events_.add(socket_.get(), this);
  }
  ~Connection() { events_.set.remove(socket_.get()); }

  /// Hangs up, which poll() then sees, unless the welcome comes in time.
  void expect_welcome(Control& control, std::chrono::milliseconds timeout) {
    deadline_ = control.timer([socket = socket_.get()] {
      if (!readable(socket)) shutdown(socket, SHUT_RDWR);
    });
    if (timeout.count() != 0) deadline_->start(timeout);
  }

  [[nodiscard]] bool dialling() const noexcept { return state_ == State::dialled; }

  // The kernel queues a packet at the receiver, even before accept(), so it arrives whatever we do next.
  bool send(Head head, Bytes body, Urgency urgency) noexcept override {
    iovec pieces[] = {{const_cast<std::uint64_t*>(head.data()), head.size_bytes()},
                      {const_cast<std::byte*>(body.data()), body.size()}};
    const msghdr packet{.msg_iov = pieces, .msg_iovlen = 2};
    bool sent = sendmsg(socket_.get(), &packet, MSG_NOSIGNAL) >= 0;
    if (!sent && urgency == Urgency::reply) {
      set_room(kReplyRoom);
      sent = sendmsg(socket_.get(), &packet, MSG_NOSIGNAL) >= 0;
      set_room(kOrdinaryRoom);
    }
    if (!sent) await_room(true);
    return sent;
  }

  void close() noexcept override {
    finished_ = true;
    events_.finished = true;
    events_.wake();
  }

  void serve(std::uint32_t happened, LinkHost& host, EndpointId self) noexcept {
    if ((happened & EPOLLOUT) != 0) await_room(false);
    if ((happened & EPOLLIN) == 0) return;
    deadline_.reset();
    // All that a departed peer left is read at once, so that its closure precedes its next connection.
    const bool departed = (happened & EPOLLHUP) != 0;
    for (int count = 0; !finished_ && (departed || count < kBatch); ++count) {
      alignas(std::uint64_t) std::byte packet[kMaxHeadWords * sizeof(std::uint64_t) + kMaxBody];
      const ssize_t size = recv(socket_.get(), packet, sizeof packet, MSG_TRUNC);
      // A reset is reported ahead of the packets that are still queued.
      if (size < 0 && errno == ECONNRESET) continue;
      if (size < 0 && errno == EAGAIN) return;
      if (size <= 0 || static_cast<std::size_t>(size) > sizeof packet) return close();
      const Bytes bytes(packet, static_cast<std::size_t>(size));
      state_ == State::open ? host.on_frame(*this, bytes) : greet(bytes, host, self);
    }
  }

  /// Returns true if the connection has finished, and the host now knows.
  bool report(LinkHost& host) noexcept {
    if (finished_ && state_ != State::answered) {
      host.on_closed(*this, dialling() ? Closure{FI_ETIMEDOUT, "the peer did not answer on its socket"}
                                       : Closure{FI_ECONNRESET, "the socket to the peer was closed"});
    }
    return finished_;
  }

 private:
  void greet(Bytes packet, LinkHost& host, EndpointId self) noexcept {
    if (dialling()) {
      state_ = State::open;
      return host.on_ready(*this);
    }
    Hello hello{};
    if (packet.size() == sizeof hello) std::memcpy(&hello, packet.data(), sizeof hello);
    if (hello.to != self || !hello.from.valid()) return close();
    state_ = State::open;
    host.on_accepted(*this, hello.from);
  }

  void set_room(int size) noexcept { setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &size, sizeof size); }

  void await_room(bool full) noexcept {
    if (std::exchange(full_, full) == full) return;
    events_.want(socket_.get(), full ? EPOLLIN | EPOLLOUT : EPOLLIN, this);
  }

  Events& events_;
  Descriptor socket_;
  std::unique_ptr<Control::Timer> deadline_;
  State state_;
  bool full_ = false;
  bool finished_ = false;
};

class SocketLink final : public Link {
 public:
  explicit SocketLink(const LinkContext& context) : context_(context) {
    events_.add(knock_.descriptor(), nullptr);
    if (getrandom(name_.data(), name_.size(), 0) < 0) throw_errno("naming a socket");
    if (!attach(bind, listener_.get(), name_)) throw_errno("binding a socket");
  }

  LinkTraits traits() const noexcept override { return {.level = Level::frames}; }

  void write_address(std::span<std::byte> part) const override {
    std::memcpy(part.data(), name_.data(), name_.size());
  }

  void start(const Address& self) override {
    self_ = self;
    if (listen(listener_.get(), SOMAXCONN) != 0) throw_errno("listening on a socket");
    answering_ = context_.control.watch(listener_.get(), [this] { answer(); });
  }

  Channel& connect(const Address& peer) override {
    if (peer.local_code != kCode) throw Error(FI_EHOSTUNREACH, "the peer has no socket link");
    Descriptor dialled(socket(AF_UNIX, kSocketType, 0), "socket");
    if (!attach(::connect, dialled.get(), peer.local)) throw_errno("connecting to the peer's socket");
    if (!same_user(dialled.get())) throw Error(FI_EACCES, "the peer's socket is another user's");
    const Hello hello{.to = peer.id, .from = self_};
    if (send(dialled.get(), &hello, sizeof hello, MSG_NOSIGNAL) < 0) throw_errno("greeting the peer");
    Connection& connection = add(std::move(dialled), Connection::State::dialled);
    connection.expect_welcome(context_.control, context_.peer_timeout);
    return connection;
  }

  void poll() noexcept override {
    const int count = epoll_wait(wait_descriptor(), found_.data(), static_cast<int>(found_.size()), 0);
    if (count > 0) events_.wake();
    bool knocked = false;
    for (int index = 0; index < count; ++index) {
      // The two signals have no owner.
      auto* const connection = static_cast<Connection*>(found_[index].data.ptr);
      if (connection != nullptr) connection->serve(found_[index].events, context_.host, self_.id);
      knocked |= connection == nullptr;
    }
    while (std::exchange(events_.finished, false)) {
      connections_.remove_if([&](Connection& connection) { return connection.report(context_.host); });
    }
    if (knocked) adopt();
  }

  bool drained() noexcept override {
    return std::none_of(connections_.begin(), connections_.end(), std::mem_fn(&Connection::dialling));
  }

  int wait_descriptor() const noexcept override { return events_.set.descriptor(); }

  bool arm() noexcept override {
    events_.latch.clear();
    events_.armed = true;
    return !events_.finished && !readable(wait_descriptor());
  }

 private:
  Connection& add(Descriptor socket, Connection::State state) {
    found_.resize(connections_.size() + 3);
    return connections_.emplace_back(events_, std::move(socket), state);
  }

  /// On the control thread, so that a process which is computing keeps nobody waiting.
  void answer() {
    const int socket = accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) return;
    Descriptor answered(socket, "accept");
    if (!same_user(socket) || send(socket, "", 1, MSG_NOSIGNAL) < 0) return;
    answered_.push_back(std::move(answered));
    knock_.raise();
  }

  /// One for each poll(), so that a peer's connections are served in the order in which it made them.
  void adopt() noexcept {
    const std::lock_guard guard(context_.control);
    if (answered_.empty()) return knock_.clear();
    try {
      add(std::move(answered_.front()), Connection::State::answered);
    } catch (const std::exception& error) {
      log_line(LogLevel::warn, error.what());
    }
    answered_.pop_front();
  }

  LinkContext context_;
  Name name_{};
  Address self_;
  Events events_;
  Descriptor listener_{socket(AF_UNIX, kSocketType, 0), "socket"};
  Signal knock_;
  /// Under the control lock.
  std::list<Descriptor> answered_;
  std::list<Connection> connections_;
  /// Room for an event from each connection and both signals.
  std::vector<epoll_event> found_{2};
  std::unique_ptr<Control::Subscription> answering_;
};

LinkSurvey survey() { return {.state = LinkSurvey::State::usable}; }

std::unique_ptr<Link> open_link(const LinkContext& context) { return std::make_unique<SocketLink>(context); }

constexpr LinkType kSocketLink{"socket", kCode, Reach::local, {}, survey, open_link};
constexpr const LinkType* kLinks[] = {&kSocketLink};

}  // namespace

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  return make_provider("seqpacket", kLinks);
}
