#include "verbs/handles.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>

namespace weft::verbs {

void check(int result, std::string_view action) {
  if (result == 0) return;
  if (result > 0) errno = result;  // some drivers return -1 and set errno
  throw_errno(action);
}

void make_nonblocking(int descriptor) {
  if (fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) != 0) throw_errno("fcntl");
}

RegionHandle register_region(ibv_pd* domain, void* start, std::size_t size, std::uint64_t remote_address,
                             unsigned access) noexcept {
  RegionHandle region(ibv_reg_mr_iova2(domain, start, size, remote_address, access));
  // Some adapters offer relaxed ordering only. Nothing here reads data before its completion.
  if (!region && errno == EOPNOTSUPP) {
    region.reset(ibv_reg_mr_iova2(domain, start, size, remote_address, access | IBV_ACCESS_RELAXED_ORDERING));
  }
  return region;
}

DeviceList::DeviceList() noexcept : list_(ibv_get_device_list(&count_)) {}

std::span<ibv_device* const> DeviceList::devices() const noexcept {
  return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
}

PinnedMemory::PinnedMemory(ibv_pd* domain, std::size_t size, unsigned access) : pages_(nullptr, Unmap{size}) {
  void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw_errno("mmap");
  pages_.reset(static_cast<std::byte*>(pages));
  madvise(pages, size, MADV_DONTFORK);
  region_ = register_region(domain, pages, size, address_of(pages), access);
  if (!region_) throw_errno("ibv_reg_mr");
}

void PinnedMemory::Unmap::operator()(std::byte* pages) const noexcept { munmap(pages, size); }

CompletionQueue::CompletionQueue(ibv_context* context, unsigned entries)
    : channel_(created(ibv_create_comp_channel(context), "ibv_create_comp_channel")),
      queue_(created(ibv_create_cq(context, static_cast<int>(entries), nullptr, channel_.get(), 0),
                     "ibv_create_cq")) {
  make_nonblocking(channel_->fd);
}

void CompletionQueue::arm() noexcept {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  // One request gives one event.
  if (armed_ && ibv_get_cq_event(channel_.get(), &queue, &context) != 0) return;
  if (queue != nullptr) ibv_ack_cq_events(queue, 1);
  armed_ = ibv_req_notify_cq(queue_.get(), 0) == 0;
}

}  // namespace weft::verbs
