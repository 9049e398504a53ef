// Calls to fi_getinfo, and what came of them.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <string>
#include <vector>

#include "support/fabric.hpp"
#include "support/surroundings.hpp"

namespace weft::test {

struct Question {
  Question() { hints->fabric_attr->prov_name = strdup(provider_name().c_str()); }

  Handle<fi_info> hints{fi_allocinfo()};
  std::uint32_t version = kApiVersion;
  const char* node = nullptr;
  const char* service = nullptr;
  std::uint64_t flags = 0;
};

struct Outcome {
  int result = 0;
  Handle<fi_info> info;
  /// What the provider logged.
  std::vector<std::string> lines;
};

inline Outcome ask(const Question& question) {
  const Warnings warnings;
  fi_info* info = nullptr;
  const int result = fi_getinfo(question.version, question.node, question.service, question.flags,
                                question.hints.get(), &info);
  return {result, Handle<fi_info>(info), warnings.containing("")};
}

/// The one answer, given in silence.
inline Handle<fi_info> granted(const Question& question, Where where = Where()) {
  Outcome outcome = ask(question);
  if (!outcome.lines.empty()) fail("the provider logged: " + outcome.lines.front(), where);
  must(outcome.result, where);
  if (outcome.info->next != nullptr) fail("more than one answer", where);
  return std::move(outcome.info);
}

/// Whether the answer is -FI_ENODATA with one log line that holds all of `phrases`.
inline testing::AssertionResult refused(const Question& question, const std::vector<std::string>& phrases) {
  const Outcome outcome = ask(question);
  if (outcome.result != -FI_ENODATA) return testing::AssertionFailure() << "the result is " << outcome.result;
  if (outcome.lines.size() != 1) return testing::AssertionFailure() << outcome.lines.size() << " log lines";
  const std::string& line = outcome.lines.front();
  if (line.find('\n') + 1 != line.size()) return testing::AssertionFailure() << "not one line: " << line;
  for (const std::string& phrase : phrases) {
    if (line.find(phrase) == std::string::npos) {
      return testing::AssertionFailure() << "'" << phrase << "' is not in: " << line;
    }
  }
  return testing::AssertionSuccess();
}

inline Question with_caps(std::uint64_t caps) {
  Question question;
  question.hints->caps = caps;
  return question;
}

inline Question without_hints(std::uint32_t version) {
  Question question;
  question.hints.reset();
  question.version = version;
  return question;
}

}  // namespace weft::test
