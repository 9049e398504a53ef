#pragma once

#include <optional>

#include "fabric/endpoint.hpp"
#include "worker/session.hpp"

namespace weft::bench {

/// Runs cases on a libfabric provider.
class ProviderRunner {
 public:
  explicit ProviderRunner(Session& session) : session_(session) {}
  void run(const Case& chosen);

 private:
  void connect(const Needs& needs);

  Session& session_;
  std::optional<Domain> domain_;
  std::optional<Endpoint> endpoint_;
  bool reusable_ = false;
};

}  // namespace weft::bench
