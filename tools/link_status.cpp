#include "link_status.hpp"

#include <rdma/fabric.h>

#include <new>

#include "base/reentry.hpp"
#include "base/text.hpp"
#include "fi/provider.hpp"
#include "links.hpp"

namespace weft {

std::string_view LinkStatus::state() const noexcept {
  if (usable()) return chosen ? "in use" : "usable";
  return survey.state == LinkSurvey::State::down ? "down" : "absent";
}

std::string LinkStatus::detail() const {
  if (!usable()) return survey.cause;
  if (survey.device.empty()) return type->reach == Reach::local ? "within this host" : "";
  return text("{} ({})", survey.device, survey.network_type);
}

HostLinks survey_links() {
  make_provider("weft", all_links());
  HostLinks links;
  try {
    links.choice = choose_links();
  } catch (const Error& error) {
    links.error = error.what();
  }
  const ReentryGuard guard;
  for (const LinkType* type : all_links()) {
    LinkStatus& link = links.all.emplace_back(LinkStatus{type});
    link.chosen = links.choice && (links.choice->local.type == type || links.choice->network.type == type);
    try {
      link.survey = type->survey();
    } catch (const Error& error) {
      link.survey = {.state = LinkSurvey::State::down, .cause = error.what()};
    }
  }
  return links;
}

void InfoDeleter::operator()(fi_info* info) const noexcept { fi_freeinfo(info); }

Info make_hints() {
  Info hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  return hints;
}

}  // namespace weft
