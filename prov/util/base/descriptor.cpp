#include "base/descriptor.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <vector>

#include "base/process.hpp"
#include "fi/diagnostics.hpp"

namespace weft {
namespace {

/// Indexed by descriptor, under process_lock(). Never destroyed: objects may close after static destructors.
constinit std::vector<bool>* owned = nullptr;

}  // namespace

Descriptor::Descriptor(int descriptor, std::string_view action) : descriptor_(descriptor) {
  if (descriptor < 0) throw_errno(action);
  const auto index = static_cast<std::size_t>(descriptor);
  const std::lock_guard guard(process_lock());
  try {
    if (owned == nullptr) owned = new std::vector<bool>;
    if (owned->size() <= index) owned->resize(2 * index + 1);
  } catch (...) {
    close(descriptor);
    throw;
  }
  (*owned)[index] = true;
}

Descriptor::~Descriptor() {
  if (descriptor_ < 0) return;
  const std::lock_guard guard(process_lock());
  (*owned)[static_cast<std::size_t>(descriptor_)] = false;
  close(descriptor_);
}

void Descriptor::close_all_in_child() noexcept {
  for (std::size_t index = 0; owned != nullptr && index < owned->size(); ++index) {
    if ((*owned)[index]) close(static_cast<int>(index));
    (*owned)[index] = false;
  }
}

Signal::Signal() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

void Signal::raise() const noexcept { eventfd_write(event_.get(), 1); }

void Signal::clear() const noexcept {
  eventfd_t count = 0;
  eventfd_read(event_.get(), &count);
}

DescriptorSet::DescriptorSet() : epoll_(epoll_create1(EPOLL_CLOEXEC), "epoll_create1") {}

void DescriptorSet::add(int member) const {
  epoll_event event{.events = EPOLLIN, .data = {.fd = member}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, member, &event) != 0) throw_errno("epoll_ctl");
}

void DescriptorSet::remove(int member) const noexcept {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, member, nullptr);
}

}  // namespace weft
