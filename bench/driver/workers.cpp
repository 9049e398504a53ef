#include "driver/workers.hpp"

#include <poll.h>
#include <unistd.h>

#include <iostream>
#include <sstream>
#include <system_error>

#include "worker/timing.hpp"

namespace weft::bench {
namespace {

/// Returns whether the case is over.
bool record(const Report& report, Outcome& outcome) {
  std::istringstream words(report.text);
  switch (report.type) {
    case Report::Type::kBatch: {
      std::string placement;
      words >> placement;
      Outcome::Batches& batches = outcome.by_placement[placement];
      words >> batches.nanoseconds.emplace_back() >> batches.cache_line.emplace_back();
      return false;
    }
    case Report::Type::kDone:
      words >> outcome.discarded >> outcome.operations;
      return true;
    default:
      outcome.unsupported = report.type == Report::Type::kUnsupported;
      outcome.error = (outcome.unsupported ? "unsupported: " : "failed: ") + report.text;
      return true;
  }
}

}  // namespace

Outcome Workers::run(const Order& order) {
  Outcome outcome;
  if (!child_) start();
  try {
    write_all(child_->input(), order.to_line());
  } catch (const std::system_error&) {
    // The workers have ended, and their output says why.
  }
  collect(outcome, order.limit_seconds);
  if (!outcome.error.empty()) {
    child_->terminate();
    stop();
  }
  return outcome;
}

void Workers::start() {
  // MPI's launcher starts both workers. Otherwise the leader starts the follower.
  if (interface_ == Interface::kMpi) {
    child_.emplace(launcher_, kWorkerRole, "", Child::Errors::kWithOutput);
  } else {
    child_.emplace("", kWorkerRole, launcher_, Child::Errors::kWithOutput);
  }
}

void Workers::stop() {
  child_.reset();
  unread_.clear();
}

void Workers::collect(Outcome& outcome, unsigned limit_seconds) {
  const Stopwatch watch;
  while (true) {
    for (std::size_t end; (end = unread_.find('\n')) != std::string::npos;) {
      const std::string line = unread_.substr(0, end);
      unread_.erase(0, end + 1);
      const std::optional<Report> report = Report::from_line(line);
      if (!report) {
        std::cerr << line << '\n';
      } else if (record(*report, outcome)) {
        return;
      }
    }

    const std::chrono::duration<double, std::milli> left =
        std::chrono::seconds(limit_seconds) - watch.elapsed();
    pollfd output{child_->output(), POLLIN};
    if (left.count() <= 0 || check_errno(poll(&output, 1, static_cast<int>(left.count())), "poll") == 0) {
      outcome.error = "cut off: not finished in " + std::to_string(limit_seconds) + " s";
      return;
    }
    char bytes[4096];
    const long count = check_errno(read(output.fd, bytes, sizeof bytes), "read from the workers");
    if (count == 0) {
      outcome.error = "failed: the workers ended";
      return;
    }
    unread_.append(bytes, count);
  }
}

}  // namespace weft::bench
