// The shared-memory link's sizes and periods.
#pragma once

#include <chrono>
#include <cstddef>

namespace weft::shm {

// Both ends must agree on these, so changing one raises Address::kWireVersion.

inline constexpr std::size_t kLine = 64;
/// One direction of one channel, with its control words. A power of two.
inline constexpr std::size_t kRingBytes = std::size_t{16} << 10;
/// Larger bodies go through the sender's pool.
inline constexpr std::size_t kMaxRingBody = 2048;
inline constexpr std::size_t kMaxPoolBody = std::size_t{64} << 10;
/// Where a chunk's first body begins. Half a page away from page-aligned user buffers, so that neither
/// copy's loads alias its stores.
inline constexpr std::size_t kFirstBody = 2048;
/// A chunk holds one largest body or several smaller ones.
inline constexpr std::size_t kChunkBytes = kMaxPoolBody + 2 * kFirstBody;
inline constexpr std::size_t kPoolChunks = 56;
/// For each end of a channel.
inline constexpr std::size_t kShuttles = 8;
inline constexpr std::size_t kMaxShuttleBody = std::size_t{16} << 10;

// Sending.

/// Ring lines that only Urgency::reply may use.
inline constexpr std::size_t kReplyLines = 8;
/// The most that one channel may hold, so that a stopped peer cannot take the whole pool.
inline constexpr std::size_t kChunksPerChannel = 8;
/// Up to this many, touching a new chunk is preferred to reading how far the receivers have got.
inline constexpr std::size_t kWarmChunks = 8;
inline constexpr std::size_t kEagerLimit = std::size_t{256} << 10;
/// A message is cut this fine so that the receiver can copy one piece out while the next goes in.
inline constexpr std::size_t kLeastFragment = kMaxShuttleBody;

/// Shorter bodies come faster through the ring, because the receiver awaits all their lines.
inline constexpr std::size_t kLeastShuttleBody = 545;
/// A channel launches its shuttles once the peer has sent this many such bodies too.
inline constexpr std::size_t kLongFramesToLaunch = 16;
/// The most channels of one endpoint that do.
inline constexpr std::size_t kShuttleChannels = 16;
/// Frames grow beyond a shuttle's size again after this many that crossed none from the peer.
inline constexpr unsigned kFramesToWiden = 64;

/// After this many lines with no frame from the peer, a sender claims each line kLinesAhead before it needs
/// it. That would slow an exchange, because the receiver then misses on the line after each frame.
inline constexpr std::size_t kBurstLines = 3;
inline constexpr std::size_t kLinesAhead = 3;
/// After this many, bodies from kLeastStreamedBody on prefer the pool. A frame comes one cache miss later
/// that way, but a sender near its receiver no longer runs out of room.
inline constexpr std::size_t kStreamLines = 16;
inline constexpr std::size_t kLeastStreamedBody = 129;

/// See BodyWriter.
inline constexpr std::size_t kLeastUncachedBody = 2048;
/// Reading from memory costs the receiver more, so writing there must be this much faster.
inline constexpr float kUncachedAdvantage = 1.2F;

// Receiving.

/// A receiver tells the sender of its progress after this many bytes of ring, and after each frame outside
/// it.
inline constexpr std::size_t kPublishBytes = kRingBytes / 4;
/// Frames taken from one ring in one poll. One with a body too long for a ring counts as kPoolFrameWeight.
inline constexpr unsigned kBatch = 64;
inline constexpr unsigned kPoolFrameWeight = 8;
/// How much of a longer frame is prefetched while the framework reads its head.
inline constexpr std::size_t kPrefetchBytes = 8 * kLine;
/// After a frame up to this size, a poll fetches as many lines as that took. If the next is alike, its lines
/// then arrive together with its link word and not after it. With more, the receiver takes lines that are
/// being written.
inline constexpr std::size_t kLargestAwaitedFrame = 9 * kLine;
/// For the same reason, more lines than this are fetched only in every other poll.
inline constexpr unsigned kEagerlyAwaitedLines = 4;
inline constexpr unsigned kColdRingsPerPoll = 32;
inline constexpr unsigned kNewsPerPoll = 32;
inline constexpr std::size_t kHotRings = 16;
/// A ring turns hot after this many frames with no arm() between them.
inline constexpr unsigned kFramesToTurnHot = 16;
inline constexpr unsigned kPollsPerRound = 4096;
inline constexpr unsigned kIdleRoundsToCool = 8;
/// Far longer than a store can stay in a CPU's store buffer. Waiting this long stands in for the fences that
/// the per-message path leaves out.
inline constexpr std::chrono::milliseconds kSettleTime{1};

// Loans.

/// Below this, two system calls cost more than the copy that they save.
inline constexpr std::size_t kLeastLoan = std::size_t{192} << 10;
/// One end waits for the other about as long as frames would take.
inline constexpr std::size_t kLoanBytesPerNanosecond = 16;
inline constexpr std::chrono::milliseconds kForcedLoanPatience{1};
/// After this long, a receiver asks the kernel why the sender has not finished.
inline constexpr std::chrono::milliseconds kSlowLoan{2};
/// Far less than a pid takes to come round again.
inline constexpr std::chrono::milliseconds kLongestLoan{20};

/// See LoanJudge. It times one long frame in this many, so that its samples span several messages: the first
/// into a buffer is slow. A prime, so that they fall on different parts of those.
inline constexpr unsigned kFramesPerSample = 13;
inline constexpr std::size_t kFrameSamples = 13;
/// A sample lasts this long after the last loan, and kLongestTrial in all.
inline constexpr std::chrono::milliseconds kSampleLife{30};
inline constexpr std::chrono::milliseconds kLongestTrial{200};
inline constexpr std::chrono::seconds kBestLoanLife{2};
/// These count in the time that frames would take for one loan's bytes. A loan that takes over kGoodLoan
/// loses, because it also keeps the sender from other work. The first ten or so after frames are slow, while
/// lines move to other caches, and the allowance must outlast that.
inline constexpr float kGoodLoan = 0.9F;
inline constexpr float kWorstLoan = 2;
inline constexpr float kLoanAllowance = 12;
inline constexpr float kLoansPaused = 2048;
/// The pause is longer by this many times the last loan, which may have waited for a processor.
inline constexpr float kStallsPaused = 32;

// Set-up.

inline constexpr std::chrono::milliseconds kShortestRetry{1};
inline constexpr std::chrono::milliseconds kLongestRetry{64};
/// How long a socket that no channel uses may stay open.
inline constexpr std::chrono::milliseconds kIdleSocketTime{200};

}  // namespace weft::shm
