#include "peer/link_choice.hpp"

#include <strings.h>

#include <algorithm>
#include <vector>

#include "base/identity.hpp"
#include "base/reentry.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

using Links = std::span<const LinkType* const>;

[[noreturn]] void reject_setting() {
  std::string names;
  for (const LinkType* type : identity.links) names += text("{}{}", names.empty() ? "" : ", ", type->name);
  settings::kLinks.reject(text("a comma-separated list of: {}", names));
}

std::vector<const LinkType*> parse_names(const std::string& list) {
  constexpr std::string_view kSeparators = ", \t";
  std::vector<const LinkType*> named;
  std::size_t end = 0;
  for (std::size_t start = 0; (start = list.find_first_not_of(kSeparators, end)) != std::string::npos;) {
    end = list.find_first_of(kSeparators, start);
    const std::string name = list.substr(start, end - start);
    const auto found = std::find_if(identity.links.begin(), identity.links.end(), [&](const LinkType* type) {
      return strcasecmp(type->name, name.c_str()) == 0;
    });
    if (found == identity.links.end()) reject_setting();
    named.push_back(*found);
  }
  if (named.empty()) reject_setting();
  return named;
}

/// Tells the user how to get past `down`, if another link could take its place.
std::string advice_for(const LinkType& down) {
  for (const LinkType* other : identity.links) {
    if (other != &down && other->reach == down.reach) {
      return text("; to use {0} instead, name {0} in {1}", other->name, settings::kLinks.variable());
    }
  }
  return {};
}

ChosenLink choose(Reach reach, Links candidates, bool named) {
  ChosenLink chosen;
  std::string causes;
  for (const LinkType* type : candidates) {
    if (type->reach != reach) continue;
    chosen.survey = type->survey();
    if (chosen.survey.state == LinkSurvey::State::usable) {
      chosen.type = type;
      chosen.named = named;
      return chosen;
    }
    causes += text("{}{}: {}", causes.empty() ? "" : "; ", type->name, chosen.survey.cause);
    // Falling back from a fast adapter unasked would turn a loose cable into a slow job.
    if (chosen.survey.state == LinkSurvey::State::down && !named) {
      causes += advice_for(*type);
      break;
    }
  }

  chosen.why_none = text("no {} link", reach == Reach::local ? "local" : "network");
  if (named) chosen.why_none += text(" with {}={}", settings::kLinks.variable(), *settings::kLinks.text());
  if (!causes.empty()) chosen.why_none += text(" ({})", causes);
  return chosen;
}

}  // namespace

LinkChoice choose_links() {
  const ReentryGuard guard;
  const std::optional<std::string> list = settings::kLinks.text();
  const std::vector<const LinkType*> named = list ? parse_names(*list) : std::vector<const LinkType*>{};
  const Links candidates = list ? Links(named) : identity.links;

  LinkChoice choice{.local = choose(Reach::local, candidates, list.has_value()),
                    .network = choose(Reach::network, candidates, list.has_value())};
  if (choice.local.type == nullptr && choice.network.type == nullptr) {
    refuse(FI_ENODATA, "{}; {}", choice.local.why_none, choice.network.why_none);
  }
  return choice;
}

}  // namespace weft
