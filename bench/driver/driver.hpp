#pragma once

#include "driver/options.hpp"

namespace weft::bench {

/// The program as the user starts it: gives the cases to Google Benchmark, and has workers run each. It calls
/// no library under test, so no hang or crash there costs more than one case. Returns the exit status, which
/// is a failure if any case failed or was cut off.
int drive(Interface interface, int argc, char** argv);

}  // namespace weft::bench
