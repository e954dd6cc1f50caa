#include <gtest/gtest.h>

#include "common/random.h"
#include "server/features/replication/history.h"
#include "server/features/replication/snapshot_receiver.h"

namespace cowbell {
namespace {

std::string random_letters(Random& random, size_t size) {
  std::string letters(size, ' ');
  for (char& letter : letters) letter = static_cast<char>('a' + random.below(26));
  return letters;
}

std::string read_from(const History& history, int64_t next) {
  std::string bytes;
  for (std::string_view piece; !(piece = history.piece_from(next + bytes.size())).empty();) {
    bytes += piece;
  }
  return bytes;
}

TEST(History, GivesBackTheLatestBytesThroughWrapsAndResizes) {
  Random random(1);
  History history;
  std::string stream;
  size_t capacity = 20000;
  size_t held = 0;
  history.record(capacity);
  for (int step = 0; step < 300; ++step) {
    if (step % 20 == 19) history.record(capacity = 16384 + random.below(20000));
    held = std::min(held, capacity);
    const std::string bytes = random_letters(random, random.below(step % 50 == 0 ? 50000 : 3000));
    history.append(bytes);
    stream += bytes;
    held = std::min(held + bytes.size(), capacity);

    const auto first = int64_t(stream.size() - held + 1);
    ASSERT_EQ(history.first_offset(), first);
    EXPECT_FALSE(history.holds(first - 1));
    EXPECT_FALSE(history.holds(int64_t(stream.size()) + 2));
    const auto next = first + int64_t(random.below(held + 1));
    ASSERT_TRUE(history.holds(next));
    ASSERT_EQ(read_from(history, next), stream.substr(next - 1));
  }
}

TEST(History, KeepsWhatAReplicaLacksBeyondTheBacklog) {
  Random random(3);
  History history;
  history.adopt("id", 1000, 0);
  history.keep_from(1001);
  const std::string stream = random_letters(random, 900'000);
  history.append(stream);
  EXPECT_FALSE(history.holds(1001));
  EXPECT_EQ(read_from(history, 1001), stream);
  history.keep_from(601'001);
  history.append(stream);
  EXPECT_EQ(read_from(history, 601'001), stream.substr(600'000) + stream);
}

TEST(History, HonoursItsFormerIdOnlyUpToTheBranch) {
  History history;
  history.adopt("former", 100, 0);
  history.append("12345");
  history.branch("present");
  history.append("678");

  EXPECT_TRUE(history.leads_to("former", 106));
  EXPECT_FALSE(history.leads_to("former", 107));
  EXPECT_TRUE(history.leads_to("present", 109));
  EXPECT_FALSE(history.leads_to("another", 103));
}

TEST(SnapshotReceiver, FindsTheEndWhereverTheInputIsCut) {
  Random random(2);
  const std::string mark = random_letters(random, SnapshotReceiver::kMarkLength);
  const std::string snapshot = "head" + mark.substr(0, 39) + "!" + random_letters(random, 100);
  for (const bool marked : {false, true}) {
    const std::string sent = marked ? snapshot + mark : snapshot;
    for (size_t piece = 1; piece <= sent.size(); piece += 7) {
      Result<SnapshotReceiver> receiver =
          SnapshotReceiver::begin(marked ? "$EOF:" + mark : "$" + std::to_string(snapshot.size()));
      ASSERT_TRUE(receiver);
      std::string pending;
      StringSink read;
      for (size_t at = 0; at < sent.size(); at += piece) {
        ASSERT_FALSE(receiver->complete());
        pending += sent.substr(at, piece);
        pending.erase(0, receiver->receive(pending, read).value());
      }
      ASSERT_TRUE(receiver->complete());
      EXPECT_EQ(read.text, snapshot);
    }
  }
}

}  // namespace
}  // namespace cowbell
