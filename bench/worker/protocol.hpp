// What passes between the driver and its two workers. The driver writes one order a line to the leader, who
// hands it to the follower. Either worker reports on standard error, which every launcher passes on.
#pragma once

#include <array>
#include <optional>
#include <stdexcept>
#include <string>

namespace weft::bench {

struct Order {
  std::string case_name;
  std::string provider = "weft";
  std::array<int, 2> cpus = {0, 1};
  bool yield = false;
  int batches = 9;
  double batch_milliseconds = 2;
  double far_nanoseconds = 120;
  unsigned limit_seconds = 10;

  [[nodiscard]] std::string to_line() const;
  static Order from_line(const std::string& line);
};

struct Report {
  enum class Type : char {
    kBatch = 'b',  ///< placement, nanoseconds for an operation, nanoseconds to pass a cache line
    kDone = 'd',   ///< batches discarded, operations done (timed or not)
    kUnsupported = 'u',
    kFailed = 'f',
  };
  Type type;
  std::string text;

  void send() const;
  static std::optional<Report> from_line(const std::string& line);
};

/// The case asks for something that the provider does not offer.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns the result of a system call, or throws errno if it is negative.
long check_errno(long result, const char* action);
void write_all(int descriptor, const std::string& bytes);

}  // namespace weft::bench
