// The things that wait in the link's queues: for the provider, or to be reported to the framework.
#pragma once

#include <boost/intrusive/list.hpp>
#include <list>
#include <vector>

#include "domain.hpp"
#include "flow.hpp"
#include "wire.hpp"

namespace weft::core {

struct Conversation;

struct Item : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  enum class Role : std::uint8_t {
    /// A Buffer.
    send,
    receive,
    /// A Copy.
    copy,
    /// A Read.
    read,
    /// Members of a Conversation.
    accepted,
    ready,
    closed,
  };

  Item(Role what, Conversation* whose) noexcept : role(what), channel(whose) {}
  Item(const Item&) = delete;
  Item& operator=(const Item&) = delete;

  Role role;
  /// It holds a wire::Kind::bundle, not one frame.
  bool bundled = false;
  Conversation* channel;
  /// For Role::receive and Role::copy.
  Bytes frame;
};

using Items = boost::intrusive::list<Item, boost::intrusive::constant_time_size<false>>;

inline Item& pop(Items& items) noexcept {
  Item& first = items.front();
  items.pop_front();
  return first;
}

/// An item that is posted to the provider.
struct Operation : Item {
  struct Context {
    /// The provider's, under FI_CONTEXT and FI_CONTEXT2.
    fi_context2 scratch;
    Operation* operation;
  };

  using Item::Item;

  Context context{{}, this};
};

struct Buffer : Operation {
  Buffer() noexcept : Operation(Role::send, nullptr) {}

  /// Holds `message`, and the provider's prefix just before it.
  std::unique_ptr<std::byte[]> storage;
  Fid<fid_mr> region;
  void* descriptor = nullptr;
  std::byte* message = nullptr;
  std::size_t room = 0;
  std::size_t payload_size = 0;
  std::list<Buffer>::iterator place;
};

/// A frame that could not be reported at once. Copying it lets the receive buffer go back to the provider.
struct Copy : Item {
  Copy(Conversation& whose, const wire::Message& original)
      : Item(Role::copy, &whose),
        bytes(original.payload.begin(), original.payload.end()),
        sequence(original.header.sequence) {
    bundled = original.kind() == wire::Kind::bundle;
    frame = bytes;
  }

  std::vector<std::byte> bytes;
  Count sequence;
};

struct Read : Operation {
  Read(Conversation& whose, Transfer& what) noexcept : Operation(Role::read, &whose), transfer(what) {}

  Transfer& transfer;
  /// How many of the next reads in its list went in the same request, and end with this one.
  std::size_t followers = 0;
  /// Of the peer's lane when this was last posted.
  std::uint64_t generation = 0;
  int error = 0;
};

/// Empties `items`, and frees those that belong to the list that they are in: copies and reads.
inline void discard(Items& items) noexcept {
  items.clear_and_dispose([](Item* item) {
    if (item->role == Item::Role::copy) {
      delete static_cast<Copy*>(item);
    } else if (item->role == Item::Role::read) {
      delete static_cast<Read*>(item);
    }
  });
}

}  // namespace weft::core
