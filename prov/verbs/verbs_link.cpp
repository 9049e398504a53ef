#include "verbs/verbs_link.hpp"

#include <rdma/fi_errno.h>

#include "base/text.hpp"
#include "verbs/engine.hpp"
#include "verbs/path.hpp"

namespace weft::verbs {
namespace {

/// The kernel gives EPERM when the limit on locked memory is zero.
bool lacks_memory(const Error& error) { return error.code() == ENOMEM || error.code() == EPERM; }

std::unique_ptr<Link> open_on(const Port& port, const LinkContext& context) {
  const std::shared_ptr<Device> device = Device::shared(port.device);
  const std::vector<Plan> plans = plans_for(device->limits());
  // Other endpoints and libraries draw on the same limit, so only trying tells what is left of it.
  for (auto plan = plans.begin();; ++plan) {
    try {
      auto link = std::make_unique<Engine>(context, device, port, *plan);
      inform("verbs uses {}: {}, GID index {}, {} receive buffers of {} bytes", port.name(),
             describe(port.route), port.gid_index, plan->receives, plan->frame_size);
      return link;
    } catch (const Error& error) {
      if (!lacks_memory(error) || plan + 1 == plans.end()) throw;
    }
  }
}

std::unique_ptr<Link> open(const LinkContext& context) {
  const PortChoice choice = choose_port(PortSettings::read());
  if (!choice.port)
    throw Error(choice.state == LinkSurvey::State::down ? FI_ENETDOWN : FI_ENODEV, choice.cause);
  try {
    return open_on(*choice.port, context);
  } catch (const Error& error) {
    if (!lacks_memory(error)) refuse(error.code(), "{}: {}", choice.port->name(), error.what());
    refuse(FI_ENOMEM, "{}: {}; {}", choice.port->name(), error.what(), locked_memory_advice());
  }
}

}  // namespace

constinit const LinkType kLinkType{.name = "verbs",
                                   .code = kLinkCode,
                                   .reach = Reach::network,
                                   .settings = settings::kAll,
                                   .survey = survey,
                                   .open = open};

}  // namespace weft::verbs
