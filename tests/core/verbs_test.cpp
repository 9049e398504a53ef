// What only verbs;ofi_rxm shows. Needs an RDMA device, and FI_PROVIDER unset.
#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "fi/address.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

std::shared_ptr<Domain> open_bare_domain(const Options& options) {
  const Handle<fi_info> hints = make_hints(options);
  std::free(std::exchange(hints->fabric_attr->prov_name, strdup("verbs;ofi_rxm")));
  return std::make_shared<Domain>(get_info(hints.get()));
}

// A Weft peer would hear of the closing and stop, so a bare endpoint does the sending.
TEST(OverVerbs, AnEndpointClosesWhileMessagesPourIn) {
  const Options bare{.caps = FI_MSG,
                     .mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY};
  Node sender(bare, open_bare_domain(bare));
  sender.paused = true;
  for (int round = 0; round < 10; ++round) {
    Node victim;
    Address address;
    std::memcpy(&address, victim.name().data(), sizeof address);
    const fi_addr_t to =
        sender.insert({reinterpret_cast<std::uint8_t*>(address.network.data()), address.network.size()});
    std::atomic<int> sent = 0;
    const std::jthread pouring([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (fi_inject(sender.ep(), &round, sizeof round, to) == 0) ++sent;
        fi_cq_read(sender.cq(), nullptr, 0);
      }
    });
    drive_until([&] { return sent > 300; });
    victim.close();
  }
  Node a;
  Node b;
  pass_message(a, b);
}

}  // namespace
}  // namespace weft::test
