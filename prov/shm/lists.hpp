// Lists that never allocate, and that an element leaves when it is destroyed.
#pragma once

#include <boost/intrusive/list.hpp>

namespace weft::shm {

/// `Tag` tells apart the lists that one object can be in.
template <typename Tag>
using Hook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                              boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <typename T, typename Tag>
class List : public boost::intrusive::list<T, boost::intrusive::base_hook<Hook<Tag>>,
                                           boost::intrusive::constant_time_size<false>> {
 public:
  static bool holds(const T& element) noexcept { return element.Hook<Tag>::is_linked(); }
  static void drop(T& element) noexcept { element.Hook<Tag>::unlink(); }

  /// Appends `element` unless it is in the list already.
  void include(T& element) noexcept {
    if (!holds(element)) this->push_back(element);
  }

  T& take_front() noexcept {
    T& element = this->front();
    this->pop_front();
    return element;
  }
};

}  // namespace weft::shm
