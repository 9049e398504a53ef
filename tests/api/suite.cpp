#include "api/suite.hpp"

#include <cstdlib>

namespace weft::test {
namespace {

std::uint64_t number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::stoull(value) : 1;
}

std::unique_ptr<Node> open_on(const std::string& links, const Options& options) {
  const ScopedSetting setting("LINKS", links);
  return std::make_unique<Node>(options);
}

void report_exceptions(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

}  // namespace

const Part kServer("server", [](const Line& parent) {
  Node node;
  Buffer memory(kLarge);
  const Region region = node.expose(memory, FI_REMOTE_READ | FI_REMOTE_WRITE, kPeerKey);
  parent.introduce(node);
  parent.await();
});

void await_arrivals(Node& from, Node& to) {
  constexpr std::uint64_t kMarker = std::uint64_t{1} << 63;
  from.done(from.tsend(from.peer(to), {}, kMarker));
  to.done(to.trecv({}, kMarker));
}

void learn_key(Node& from, Node& to, const Region& region) {
  std::uint8_t byte = 0;
  from.done(from.read(from.peer(to), bytes_of(byte), region.start));
}

Completion expect_cancelled(Node& node, Op operation) {
  EXPECT_EQ(fi_cancel(&node.ep()->fid, operation), 0);
  return expect_failure(node, operation, FI_ECANCELED);
}

Completion expect_failure(Node& node, Op operation, int error, Where where) {
  const testing::ScopedTrace trace(where.file, where.line, "expected here");
  Completion completion = node.wait(operation, where);
  EXPECT_EQ(completion.err, error) << completion.detail;
  return completion;
}

std::vector<iovec> cut(Room room, std::size_t pieces) {
  std::vector<iovec> vector;
  for (std::size_t piece = 0; piece + 1 < pieces; ++piece) {
    const std::size_t size = piece == 1 ? 0 : room.size() / 3;
    vector.push_back({room.data(), size});
    room = room.subspan(size);
  }
  vector.push_back({room.data(), room.size()});
  return vector;
}

std::string local_link_name() { return provider_name() == "weft" ? "shm" : link_name(); }

MixedLinks::MixedLinks(const Options& options) {
  const std::string tested = link_name();
  const std::string local = local_link_name();
  hub = open_on(local == tested ? tested : local + "," + tested, options);
  near = open_on(local, options);
  far = open_on(tested, options);
}

std::jthread in_background(std::function<void()> body) {
  return std::jthread(report_exceptions, std::move(body));
}

void in_threads(std::size_t count, const std::function<void(std::size_t)>& body) {
  std::vector<std::jthread> threads;
  for (std::size_t index = 0; index < count; ++index) {
    threads.push_back(in_background([&body, index] { body(index); }));
  }
}

std::size_t scaled(std::size_t usual) { return usual * number_in("WEFT_TEST_SCALE"); }

void for_seeds(std::size_t usual, const std::function<void(std::uint64_t)>& body) {
  const std::uint64_t first = number_in("WEFT_TEST_SEED");
  for (std::uint64_t seed = first; seed < first + scaled(usual) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("WEFT_TEST_SEED=" + std::to_string(seed));
    report_exceptions([&] { body(seed); });
  }
}

}  // namespace weft::test
