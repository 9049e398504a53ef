#include <algorithm>

#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "files.hpp"
#include "json.hpp"

namespace weft::doctor {

int run(bool json) {
  Findings findings;
  std::size_t shown = 0;
  // As they come, so that a slow check is seen to be slow.
  const auto show = [&] {
    for (; !json && shown < findings.size(); ++shown) {
      const Finding& finding = findings[shown];
      print(text("{:<8} {}: {}\n", name_of(finding.verdict), finding.subject, finding.detail));
      if (!finding.fix.empty()) print(text("{:<8} fix: {}\n", "", finding.fix));
    }
  };

  // First, because it forks, and the other checks may start threads.
  Findings copy;
  check_cross_process_copy(copy);
  const bool has_plugin = check_plugin(findings);
  const bool has_adapter = check_adapters(findings);
  const HostLinks links = survey_links();
  check_links(findings, links);
  check_locked_memory(findings, has_adapter);
  check_monitor(findings, has_adapter);
  findings.insert(findings.end(), copy.begin(), copy.end());
  show();
  for (const LinkStatus& link : links.all) {
    if (has_plugin && link.usable()) check_transfer(findings, link);
    show();
  }

  const bool ready = std::none_of(findings.begin(), findings.end(),
                                  [](const Finding& finding) { return finding.verdict == Verdict::failure; });
  print(json ? to_json(findings, ready) : ready ? "\nThis host is ready.\n" : "\nA job could not run.\n");
  return ready ? 0 : 1;
}

}  // namespace weft::doctor
