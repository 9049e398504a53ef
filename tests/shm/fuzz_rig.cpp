#include "fuzz_rig.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  weft::shm::test::FuzzRig rig;
  play(rig, input);
  return 0;
}
