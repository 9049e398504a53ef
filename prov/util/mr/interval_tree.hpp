#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "fi/registrar.hpp"

namespace weft {

/// What a member of an IntervalTree inherits. `range` is not empty, and is fixed while in a tree.
struct IntervalNode {
  MemoryRange range;
  IntervalNode* left = nullptr;
  IntervalNode* right = nullptr;
  /// The greatest end in this subtree.
  std::uintptr_t reach = 0;
};

/// Ranges that may overlap or repeat, in a treap ordered by start. It never allocates. (Boost.Intrusive's
/// trees cannot keep a summary of each subtree.)
template <typename Node>
class IntervalTree {
 public:
  void insert(Node& node) noexcept { root_ = with(root_, node); }
  /// `node` must be a member.
  void erase(Node& node) noexcept { root_ = without(root_, node); }

  template <typename Predicate>
  [[nodiscard]] Node* find_covering(MemoryRange range, Predicate accept) const noexcept {
    return find(root_, range.start, range.end(), accept);
  }

  [[nodiscard]] Node* find_overlapping(MemoryRange range) const noexcept {
    if (range.size == 0) return nullptr;
    return find(root_, range.end() - 1, range.start + 1, [](const Node&) { return true; });
  }

  [[nodiscard]] Node* any() const noexcept { return static_cast<Node*>(root_); }

 private:
  using Link = IntervalNode*;

  template <typename Predicate>
  static Node* find(Link top, std::uintptr_t latest_start, std::uintptr_t earliest_end, Predicate accept) {
    for (; top != nullptr && top->reach >= earliest_end; top = top->left) {
      if (top->range.start > latest_start) continue;
      auto* const node = static_cast<Node*>(top);
      if (top->range.end() >= earliest_end && accept(*node)) return node;
      if (Node* const found = find(top->right, latest_start, earliest_end, accept)) return found;
    }
    return nullptr;
  }

  /// Allocators hand out addresses in regular steps, which two rounds of mixing hide.
  static std::uint64_t priority(const IntervalNode* node) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const std::uint64_t once = reinterpret_cast<std::uintptr_t>(node) * kGoldenRatio;
    return (once ^ once >> 32) * kGoldenRatio;
  }

  static bool before(const IntervalNode& a, const IntervalNode& b) {
    return a.range.start != b.range.start ? a.range.start < b.range.start : std::less<>()(&a, &b);
  }

  static Link refreshed(Link top) {
    top->reach = top->range.end();
    if (top->left != nullptr) top->reach = std::max(top->reach, top->left->reach);
    if (top->right != nullptr) top->reach = std::max(top->reach, top->right->reach);
    return top;
  }

  static void split(Link top, const IntervalNode& at, Link& low, Link& high) {
    if (top == nullptr) {
      low = high = nullptr;
    } else if (before(*top, at)) {
      split(top->right, at, top->right, high);
      low = refreshed(top);
    } else {
      split(top->left, at, low, top->left);
      high = refreshed(top);
    }
  }

  static Link joined(Link low, Link high) {
    if (low == nullptr) return high;
    if (high == nullptr) return low;
    if (priority(low) > priority(high)) {
      low->right = joined(low->right, high);
      return refreshed(low);
    }
    high->left = joined(low, high->left);
    return refreshed(high);
  }

  static Link with(Link top, IntervalNode& node) {
    if (top == nullptr || priority(&node) > priority(top)) {
      split(top, node, node.left, node.right);
      return refreshed(&node);
    }
    Link& side = before(node, *top) ? top->left : top->right;
    side = with(side, node);
    return refreshed(top);
  }

  static Link without(Link top, IntervalNode& node) {
    if (top == &node) return joined(node.left, node.right);
    Link& side = before(node, *top) ? top->left : top->right;
    side = without(side, node);
    return refreshed(top);
  }

  Link root_ = nullptr;
};

}  // namespace weft
