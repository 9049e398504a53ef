// Point-to-point messages and collectives.
#include <algorithm>
#include <thread>

#include "cases.hpp"

namespace weft::test::mpi {
namespace {

MPI_Request start_send(const Numbers& data, int to, int tag, MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(data.data(), static_cast<int>(data.size()), MPI_INT, to, tag, comm, &request);
  return request;
}

void finish(MPI_Request request) { MPI_Wait(&request, MPI_STATUS_IGNORE); }

int count_in(const MPI_Status& status) {
  int count = 0;
  MPI_Get_count(&status, MPI_INT, &count);
  return count;
}

Numbers receive(int most, int from, int tag, MPI_Comm comm = MPI_COMM_WORLD) {
  Numbers data(most);
  MPI_Status status;
  MPI_Recv(data.data(), most, MPI_INT, from, tag, comm, &status);
  data.resize(count_in(status));
  return data;
}

void every_size_reaches_a_neighbour_and_oneself() {
  for (int count = 0; count < 600'000; count = 4 * count + 1) {
    const Numbers sent = numbers(count, rank());
    const MPI_Request sends[] = {start_send(sent, right(), 1), start_send(sent, rank(), 2)};
    REQUIRE(receive(count + 1, left(), 1) == numbers(count, left()));
    REQUIRE(receive(count + 1, rank(), 2) == sent);
    for (const MPI_Request send : sends) finish(send);
  }
}

void strided_data_is_gathered_and_scattered() {
  for (const int count : kCounts) {
    MPI_Datatype every_other = MPI_DATATYPE_NULL;
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    const Numbers sent = numbers(2 * count, rank());
    Numbers got(2 * count);
    MPI_Sendrecv(sent.data(), 1, every_other, right(), 1, got.data(), 1, every_other, left(), 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&every_other);
    Numbers expected = numbers(2 * count, left());
    for (int index = 1; index < 2 * count; index += 2) expected[index] = 0;
    REQUIRE(got == expected);
  }
}

void probe_describes_a_message_and_leaves_it() {
  for (const int count : kCounts) {
    const Numbers sent = numbers(count, rank());
    const MPI_Request send = start_send(sent, right(), 7);
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    REQUIRE(status.MPI_SOURCE == left() && status.MPI_TAG == 7 && count_in(status) == count);
    int found = 1;
    MPI_Iprobe(left(), 8, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    REQUIRE(found == 0);
    REQUIRE(receive(count, left(), 7) == numbers(count, left()));
    finish(send);
  }
}

void matched_probe_reserves_its_message() {
  for (const int count : kCounts) {
    const Numbers first = numbers(count, 1);
    const Numbers second = numbers(count, 2);
    const MPI_Request sends[] = {start_send(first, right(), 1), start_send(second, right(), 1)};
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Mprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &message, &status);
    REQUIRE(status.MPI_SOURCE == left() && count_in(status) == count);
    REQUIRE(receive(count, MPI_ANY_SOURCE, MPI_ANY_TAG) == second);
    Numbers got(count);
    MPI_Mrecv(got.data(), count, MPI_INT, &message, MPI_STATUS_IGNORE);
    REQUIRE(got == first);
    for (const MPI_Request send : sends) finish(send);
  }
}

void cancelled_receive_takes_nothing() {
  int unused = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&unused, 1, MPI_INT, left(), 1, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  MPI_Status status;
  MPI_Wait(&request, &status);
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  REQUIRE(cancelled != 0);
  MPI_Barrier(MPI_COMM_WORLD);
  const Numbers sent = numbers(1, 1);
  const MPI_Request send = start_send(sent, right(), 1);
  REQUIRE(receive(1, left(), 1) == sent && unused == 0);
  finish(send);
}

void synchronous_send_waits_for_its_receive() {
  for (const int count : kCounts) {
    const Numbers sent = numbers(count, rank());
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Issend(sent.data(), count, MPI_INT, right(), 1, MPI_COMM_WORLD, &send);
    MPI_Probe(left(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    int done = 0;
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    REQUIRE(done == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    REQUIRE(receive(count, left(), 1) == numbers(count, left()));
    finish(send);
  }
}

void wildcards_keep_each_senders_order() {
  constexpr int kEach = 12;
  const auto message = [](int sender, int tag) { return numbers(kCounts[tag % 4], sender * kEach + tag); };
  if (rank() != 0) {
    for (int tag = 0; tag < kEach; ++tag) finish(start_send(message(rank(), tag), 0, tag));
    return;
  }
  Numbers next_tag(ranks());
  Numbers got(kCounts[3]);
  for (int remaining = kEach * (ranks() - 1); remaining > 0; --remaining) {
    MPI_Status status;
    MPI_Recv(got.data(), kCounts[3], MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    REQUIRE(status.MPI_TAG == next_tag[status.MPI_SOURCE]++);
    REQUIRE(Numbers(got.begin(), got.begin() + count_in(status)) ==
            message(status.MPI_SOURCE, status.MPI_TAG));
  }
}

void many_sends_pass_a_barrier_before_their_receives() {
  constexpr int kMessages = 1000;
  const Numbers sent = numbers(kCounts[1], 1);
  std::vector<MPI_Request> sends(kMessages);
  for (int tag = 0; tag < kMessages; ++tag) sends[tag] = start_send(sent, right(), tag);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int tag = kMessages; tag-- > 0;) REQUIRE(receive(kCounts[1], left(), tag) == sent);
  for (const MPI_Request send : sends) finish(send);
}

void truncation_is_an_error_that_spares_the_next_message() {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (const int count : kCounts) {
    const Numbers sent = numbers(count, 1);
    const MPI_Request sends[] = {start_send(sent, right(), 1), start_send(sent, right(), 1)};
    Numbers got(count);
    int kind = MPI_SUCCESS;
    MPI_Error_class(MPI_Recv(got.data(), count / 2, MPI_INT, left(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                    &kind);
    REQUIRE(kind == MPI_ERR_TRUNCATE);
    REQUIRE(std::count(got.begin() + count / 2, got.end(), 0) == count - count / 2);
    REQUIRE(receive(count, left(), 1) == sent);
    for (const MPI_Request send : sends) finish(send);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

void communicators_do_not_mix() {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &other);
  const Numbers first = numbers(4, 1);
  const Numbers second = numbers(4, 2);
  const MPI_Request sends[] = {start_send(first, right(), 1), start_send(second, right(), 1, other)};
  REQUIRE(receive(4, MPI_ANY_SOURCE, MPI_ANY_TAG, other) == second);
  REQUIRE(receive(4, MPI_ANY_SOURCE, MPI_ANY_TAG) == first);
  for (const MPI_Request send : sends) finish(send);
  MPI_Comm_free(&other);
}

void collectives_give_the_right_numbers() {
  for (const int count : kCounts) {
    Numbers shared = numbers(count, rank());
    MPI_Bcast(shared.data(), count, MPI_INT, 1, MPI_COMM_WORLD);
    REQUIRE(shared == numbers(count, 1));

    const Numbers own = numbers(count, rank());
    MPI_Request reduction = MPI_REQUEST_NULL;
    MPI_Iallreduce(own.data(), shared.data(), count, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &reduction);
    finish(reduction);
    REQUIRE(shared == numbers(count, ranks() - 1));

    Numbers outgoing;
    Numbers expected;
    for (int peer = 0; peer < ranks(); ++peer) {
      const Numbers to_peer = numbers(count, rank() * ranks() + peer);
      const Numbers from_peer = numbers(count, peer * ranks() + rank());
      outgoing.insert(outgoing.end(), to_peer.begin(), to_peer.end());
      expected.insert(expected.end(), from_peer.begin(), from_peer.end());
    }
    Numbers incoming(outgoing.size());
    MPI_Alltoall(outgoing.data(), count, MPI_INT, incoming.data(), count, MPI_INT, MPI_COMM_WORLD);
    REQUIRE(incoming == expected);
  }
}

void threads_exchange_at_once() {
  std::vector<std::jthread> threads;
  for (int tag = 0; tag < 3; ++tag) {
    threads.emplace_back([tag] {
      for (int turn = 0; turn < 16; ++turn) {
        const int count = kCounts[(turn + tag) % 4];
        const Numbers sent = numbers(count, 3 * turn + tag);
        const MPI_Request send = start_send(sent, right(), tag);
        REQUIRE(receive(count, left(), tag) == sent);
        finish(send);
      }
    });
  }
}

constexpr Case kMessageCases[] = {
    CASE(every_size_reaches_a_neighbour_and_oneself),
    CASE(strided_data_is_gathered_and_scattered),
    CASE(probe_describes_a_message_and_leaves_it),
    CASE(matched_probe_reserves_its_message),
    CASE(cancelled_receive_takes_nothing),
    CASE(synchronous_send_waits_for_its_receive),
    CASE(wildcards_keep_each_senders_order),
    CASE(many_sends_pass_a_barrier_before_their_receives),
    CASE(truncation_is_an_error_that_spares_the_next_message),
    CASE(communicators_do_not_mix),
    CASE(collectives_give_the_right_numbers),
};
constexpr Case kThreadCases[] = {CASE(threads_exchange_at_once)};

}  // namespace

std::span<const Case> message_cases() { return kMessageCases; }
std::span<const Case> thread_cases() { return kThreadCases; }

}  // namespace weft::test::mpi
