#pragma once

#include "worker/control.hpp"

namespace weft::bench {

/// Control over the follower's standard input and output, which any launcher carries to another host.
class PipeControl final : public Control {
 public:
  PipeControl(bool leads, int input, int output) : leads_(leads), input_(input), output_(output) {}

  [[nodiscard]] bool leads() const override { return leads_; }
  std::string exchange(const std::string& bytes, const std::function<void()>& progress) override;

 private:
  void send(const std::string& bytes) const;
  std::string receive(const std::function<void()>& progress) const;
  void read_exactly(void* data, std::size_t size) const;

  bool leads_;
  int input_;
  int output_;
};

}  // namespace weft::bench
