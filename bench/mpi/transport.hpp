// MPI between two ranks. Errors are left to MPI's default handler, which ends the job.
#pragma once

#include <mpi.h>

#include "cases/transport.hpp"
#include "worker/session.hpp"

namespace weft::bench {

class MpiTransport {
 public:
  using Request = MPI_Request;

  /// A derived datatype, relative to the first piece.
  struct Vector {
    Vector(const MpiTransport&, const Pieces& pieces) : base(pieces.front().iov_base) {
      std::array<int, std::tuple_size_v<Pieces>> lengths;
      std::array<MPI_Aint, lengths.size()> offsets;
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        lengths[i] = static_cast<int>(pieces[i].iov_len);
        offsets[i] = static_cast<char*>(pieces[i].iov_base) - static_cast<char*>(base);
      }
      MPI_Type_create_hindexed(lengths.size(), lengths.data(), offsets.data(), MPI_BYTE, &type);
      MPI_Type_commit(&type);
    }
    Vector(const Vector&) = delete;
    Vector& operator=(const Vector&) = delete;
    ~Vector() { MPI_Type_free(&type); }

    void* base;
    MPI_Datatype type;
  };

  /// The communicators last until MPI_Finalize.
  explicit MpiTransport(int peer) : peer_(peer) {
    for (MPI_Comm& communicator : communicators_) MPI_Comm_dup(MPI_COMM_WORLD, &communicator);
  }

  void start_send(Request& request, const void* data, std::size_t size, const Envelope& envelope) {
    MPI_Isend(data, static_cast<int>(size), MPI_BYTE, peer_, tag(envelope), communicator(envelope), &request);
  }
  void start_receive(Request& request, void* data, std::size_t size, const Envelope& envelope) {
    MPI_Irecv(data, static_cast<int>(size), MPI_BYTE, envelope.any_source ? MPI_ANY_SOURCE : peer_,
              tag(envelope), communicator(envelope), &request);
  }

  static void wait(Request& request) {
    if (waiting == Waiting::kSpin) {
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      return;
    }
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;) give_way();
  }
  static void wait_all(std::span<Request> requests) {
    if (waiting == Waiting::kSpin) {
      MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
      return;
    }
    for (Request& request : requests) wait(request);
  }

  void send(const void* data, std::size_t size, const Envelope& envelope, MPI_Datatype type = MPI_BYTE) {
    if (waiting == Waiting::kSpin) {
      MPI_Send(data, static_cast<int>(size), type, peer_, tag(envelope), communicator(envelope));
      return;
    }
    Request request;
    MPI_Isend(data, static_cast<int>(size), type, peer_, tag(envelope), communicator(envelope), &request);
    wait(request);
  }
  void receive(void* data, std::size_t size, const Envelope& envelope, MPI_Datatype type = MPI_BYTE) {
    if (waiting == Waiting::kSpin) {
      MPI_Recv(data, static_cast<int>(size), type, peer_, tag(envelope), communicator(envelope),
               MPI_STATUS_IGNORE);
      return;
    }
    Request request;
    MPI_Irecv(data, static_cast<int>(size), type, peer_, tag(envelope), communicator(envelope), &request);
    wait(request);
  }
  void send(const Vector& vector, const Envelope& envelope) { send(vector.base, 1, envelope, vector.type); }
  void receive(const Vector& vector, const Envelope& envelope) {
    receive(vector.base, 1, envelope, vector.type);
  }

 private:
  static int tag(const Envelope& envelope) {
    return envelope.ignored_tag_bits != 0 ? MPI_ANY_TAG : static_cast<int>(envelope.tag);
  }
  [[nodiscard]] MPI_Comm communicator(const Envelope& envelope) const {
    return communicators_[envelope.communicator];
  }

  int peer_;
  std::array<MPI_Comm, Envelope::kCommunicators> communicators_;
};

/// An MPI_Win_create window of one region, under a passive-target lock. Every operation is flushed.
class MpiWindow {
 public:
  MpiWindow(Session&, MpiTransport&, Buffer& buffer, std::size_t /*region_size*/, std::size_t /*regions*/)
      : data_(buffer.data()), size_(static_cast<int>(buffer.size())) {
    MPI_Win_create(data_, size_, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
    MPI_Win_lock_all(0, window_);
  }

  static void expect(std::size_t /*region*/) {}
  void read(std::size_t /*region*/) {
    MPI_Get(data_, size_, MPI_BYTE, kTarget, 0, size_, MPI_BYTE, window_);
    MPI_Win_flush(kTarget, window_);
  }
  void write(std::size_t /*region*/) {
    MPI_Put(data_, size_, MPI_BYTE, kTarget, 0, size_, MPI_BYTE, window_);
    MPI_Win_flush(kTarget, window_);
  }
  void fetch_add() {
    static constexpr std::uint64_t kOne = 1;
    MPI_Fetch_and_op(&kOne, data_, MPI_UINT64_T, kTarget, 0, MPI_SUM, window_);
    MPI_Win_flush(kTarget, window_);
  }
  /// Collective, so not for a destructor: a rank that failed alone would wait here for ever.
  void close() {
    MPI_Win_unlock_all(window_);
    MPI_Win_free(&window_);
  }

 private:
  static constexpr int kTarget = 1;

  std::byte* data_;
  int size_;
  MPI_Win window_;
};

}  // namespace weft::bench
