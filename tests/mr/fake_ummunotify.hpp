// A model of the ummunotify driver. The linker sends this program's open, ioctl, read and mmap calls to it,
// and its munmap, madvise and fixed mmap calls stand in for the kernel's MMU notifiers.
#pragma once

#include <cstddef>

namespace weft::test::fake_ummunotify {

/// While set, the device accepts ranges but reports nothing.
inline bool deaf = false;

std::size_t regions();
std::size_t opens();
std::size_t reads();

}  // namespace weft::test::fake_ummunotify
