// What fi_getinfo promises, an endpoint opened from its answer does.
#include "api/suite.hpp"

namespace weft::test {
namespace {

void use_every_kind_of_transfer(Node& origin, Node& target) {
  const fi_addr_t to = origin.peer(target);
  target.peer(origin);
  pass_message(origin, target, kLarge);
  const Buffer data = pattern(kEager, 1);
  Buffer room(kEager);
  origin.done(origin.send(to, data));
  target.done(target.recv(room, target.peer(origin)));
  EXPECT_BYTES(room, data);

  Buffer memory(kEager);
  const Region region = target.expose(memory);
  EXPECT_EQ(origin.fetch_add(to, region.start, 1), 0U);
  origin.done(origin.write(to, data, region.start));
  fill(room, 2);
  origin.done(origin.read(to, room, region.start, FI_FENCE));
  EXPECT_BYTES(room, data);
}

TEST(Discovery, EachAnswerToNoHintsIsAcceptedAsHintsAndWorks) {
  const Handle<fi_info> answers = get_info(nullptr);
  int used = 0;
  for (const fi_info* answer = answers.get(); answer != nullptr; answer = answer->next) {
    if (answer->fabric_attr->prov_name != provider_name()) continue;
    const Handle<fi_info> hints(fi_dupinfo(answer));
    const auto domain = std::make_shared<Domain>(get_info(hints.get()));
    EXPECT_EQ(domain->info->caps, answer->caps);
    EXPECT_EQ(domain->info->mode, 0U);
    Node origin({}, domain);
    Node target({}, domain);
    use_every_kind_of_transfer(origin, target);
    ++used;
  }
  EXPECT_GT(used, 0);
}

TEST(Discovery, SourceAddressOfAnAnswerOpensDistinctEndpointsAndReachesNone) {
  const auto domain = std::make_shared<Domain>();
  Node first({}, domain);
  Node second({}, domain);
  ASSERT_NE(domain->info->src_addr, nullptr);
  ASSERT_EQ(domain->info->src_addrlen, first.name().size());
  EXPECT_NE(first.name(), second.name());
  fi_addr_t address = 0;
  EXPECT_LE(fi_av_insert(first.av(), domain->info->src_addr, 1, &address, 0, nullptr), 0);
  EXPECT_EQ(address, FI_ADDR_NOTAVAIL);
  pass_message(first, second);
}

TEST(Discovery, CallerThatOffersEveryModeGetsProviderKeys) {
  const Handle<fi_info> hints = make_hints({.mr_mode = FI_MR_PROV_KEY});
  hints->mode = hints->domain_attr->mode = ~std::uint64_t{0};
  const Node node({}, std::make_shared<Domain>(get_info(hints.get())));
  ASSERT_EQ(node.info().domain_attr->mr_mode, FI_MR_PROV_KEY);
  Buffer memory(8);
  const Region first = node.expose(memory, FI_REMOTE_WRITE, 1);
  const Region second = node.expose(memory, FI_REMOTE_WRITE, 1);
  EXPECT_NE(first.start.key, second.start.key);
}

TEST(Discovery, OneEndpointDoesEverythingAndPrefersSharedMemory) {
  const MixedLinks nodes({.caps = kUsualCaps | FI_LOCAL_COMM | FI_REMOTE_COMM});
  use_every_kind_of_transfer(*nodes.hub, *nodes.near);
  const std::string figure = "links." + local_link_name() + ".rendezvous_messages";
  EXPECT_EQ(nodes.hub->statistic(figure), 1U);
  use_every_kind_of_transfer(*nodes.hub, *nodes.far);
  EXPECT_EQ(nodes.far->statistic("links." + link_name() + ".received_messages"), 2U);
}

TEST(Discovery, DomainOpenedForMessagesAlsoServesAnRmaEndpoint) {
  // Open MPI 5 passes its open fabric and domain in the hints for a second endpoint.
  const auto domain = std::make_shared<Domain>(Options{.caps = FI_TAGGED});
  const Handle<fi_info> hints = make_hints({});
  hints->fabric_attr->fabric = domain->fabric.get();
  hints->domain_attr->domain = domain->domain.get();
  domain->info = get_info(hints.get());
  Node origin;
  Node target({}, domain);
  use_every_kind_of_transfer(origin, target);
}

TEST(ThreadsDiscovery, OpenShmemGetsWhatItAsksOrIsRefusedAtOnce) {
  const Options options{.caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT | FI_FENCE,
                        .mr_mode = FI_MR_SCALABLE,
                        .progress = FI_PROGRESS_AUTO,
                        .tx_flags = FI_DELIVERY_COMPLETE,
                        .enable = false};
  const Handle<fi_info> sharing = make_hints(options);
  sharing->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
  fi_info* refused = nullptr;
  EXPECT_EQ(fi_getinfo(kApiVersion, nullptr, nullptr, 0, sharing.get(), &refused), -FI_ENODATA);

  Node origin(options);
  Node target(options);
  fid_cntr* puts = origin.bind_counter(FI_WRITE, FI_WAIT_UNSPEC);
  fid_cntr* arrivals = target.bind_counter(FI_REMOTE_WRITE, FI_WAIT_UNSPEC);
  origin.enable();
  target.enable();
  std::uint64_t heap = 0;
  const Region region = target.expose(bytes_of(heap), FI_REMOTE_READ | FI_REMOTE_WRITE, 1);
  const std::uint64_t value = 21;
  const int limit = static_cast<int>(patience().count());
  must(fi_inject_write(origin.ep(), &value, 8, origin.peer(target), 0, 1));
  ASSERT_EQ(fi_cntr_wait(puts, 1, limit), 0);
  must(fi_inject_atomic(origin.ep(), &value, 1, origin.peer(target), 0, 1, FI_UINT64, FI_SUM));
  ASSERT_EQ(fi_cntr_wait(arrivals, 2, limit), 0);
  EXPECT_EQ(heap, 42U);
}

}  // namespace
}  // namespace weft::test
