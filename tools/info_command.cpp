#include "info_command.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "files.hpp"
#include "info/features.hpp"
#include "info/negotiation.hpp"
#include "json.hpp"

namespace weft::info {
namespace {

Answer ask(const Request& request, const HostLinks& links) {
  Answer answer{.label = request.label,
                .optional = request.optional,
                .refusals = list_refusals(request.version, request.hints.get()),
                .cause = links.error};
  if (!answer.refusals.empty()) return answer;
  try {
    answer.offer.reset(negotiate(request.version, nullptr, nullptr, 0, request.hints.get()));
  } catch (const Error& error) {
    answer.cause = error.what();
  }
  return answer;
}

std::string describe(const HostLinks& links) {
  std::string out = "Links\n";
  for (const LinkStatus& link : links.all)
    out += text("  {:<7}{:<8}{}\n", link.type->name, link.state(), link.detail());

  out += text("\n{:<26}", "Who supplies what");
  for (const LinkStatus& link : links.all)
    if (link.usable()) out += text("{:<11}", link.type->name);
  out += "the framework\n";
  for (const Feature& feature : kFeatures) {
    out += text("  {:<24}", feature.name);
    for (const LinkStatus& link : links.all)
      if (link.usable()) out += text("{:<11}", name_of(feature.supplier(link.survey.level)));
    out += text("{}\n", feature.otherwise.empty() ? "-" : feature.otherwise);
  }
  return out;
}

std::string describe(const Answer& answer, const Options& options) {
  std::string out = text("{}: {}{}\n", answer.label, answer.offer ? "accepted" : "refused",
                         !answer.offer && answer.optional ? " (harmless: it asks again with less)" : "");
  for (const Refusal& refusal : answer.refusals)
    out += text("  {}\n    wanted:  {}\n    offered: {}\n", refusal.field, refusal.wanted, refusal.offered);
  if (!answer.cause.empty()) out += text("  {}\n", answer.cause);
  if (!answer.offer) return out;
  if (options.verbose) return out + spell(answer.offer.get(), FI_TYPE_INFO);
  if (options.hints.program.empty())
    for (const auto& [name, value] : main_fields(*answer.offer)) out += text("  {:<14}{}\n", name, value);
  return out;
}

}  // namespace

std::vector<std::pair<std::string_view, std::string>> main_fields(const fi_info& offer) {
  const auto bits = [](const void* value, fi_type type) {
    const std::string names = spell(value, type);
    return names.empty() ? "none" : names;
  };
  return {{"type", spell(&offer.ep_attr->type, FI_TYPE_EP_TYPE)},
          {"caps", bits(&offer.caps, FI_TYPE_CAPS)},
          {"mode", bits(&offer.mode, FI_TYPE_MODE)},
          {"mr_mode", bits(&offer.domain_attr->mr_mode, FI_TYPE_MR_MODE)},
          {"msg_order", bits(&offer.tx_attr->msg_order, FI_TYPE_MSG_ORDER)},
          {"threading", spell(&offer.domain_attr->threading, FI_TYPE_THREADING)},
          {"data_progress", spell(&offer.domain_attr->data_progress, FI_TYPE_PROGRESS)},
          {"inject_size", text("{}", offer.tx_attr->inject_size)},
          {"max_msg_size", text("{}", offer.ep_attr->max_msg_size)},
          {"cq_data_size", text("{}", offer.domain_attr->cq_data_size)}};
}

int run(const Options& options) {
  const std::vector<Request> requests = make_requests(options.hints);
  const HostLinks links = survey_links();
  std::vector<Answer> answers;
  answers.reserve(requests.size());
  for (const Request& request : requests) answers.push_back(ask(request, links));

  if (options.json) {
    print(to_json(links, answers));
  } else {
    print(describe(links) + '\n');
    for (const Answer& answer : answers) print(describe(answer, options));
  }
  return std::all_of(answers.begin(), answers.end(),
                     [](const Answer& each) { return each.offer || each.optional; })
             ? 0
             : 1;
}

}  // namespace weft::info
