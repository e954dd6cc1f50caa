#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace cowbell {

inline constexpr int64_t kNoExpiry = -1;

// One cache line: eight items, a byte of each one's hash, and when the first of them expires.
struct alignas(64) Bucket {
  static constexpr unsigned kSlots = 8;
  // Expiry times are kept in 48 bits, which reach the year 10889. Later ones read as this.
  static constexpr int64_t kNever = (int64_t{1} << 48) - 1;

  // A set of slots, as the top bit of each one's byte.
  class Slots {
   public:
    explicit Slots(uint64_t bits) : bits_(bits & 0x8080808080808080) {}
    explicit operator bool() const { return bits_ != 0; }
    Slots complement() const { return Slots(~bits_); }

    unsigned operator*() const { return std::countr_zero(bits_) / 8; }
    void operator++() { bits_ &= bits_ - 1; }
    bool operator==(const Slots&) const = default;
    Slots begin() const { return *this; }
    static Slots end() { return Slots(0); }

   private:
    uint64_t bits_;
  };

  static uint8_t tag_of(uint64_t hash) {
    const auto tag = static_cast<uint8_t>(hash);
    return tag == 0 ? 1 : tag;
  }

  Slots matching(uint8_t tag) const {
    using Lanes = uint8_t __attribute__((vector_size(8)));
    return Slots(std::bit_cast<uint64_t>(std::bit_cast<Lanes>(tags) == tag));
  }
  Slots vacant() const { return matching(0); }
  Slots occupied() const { return vacant().complement(); }
  bool is_timed(unsigned slot) const { return (timed >> slot & 1) != 0; }

  void* item(unsigned slot) const {
    return reinterpret_cast<void*>(uint64_t{address_high[slot]} << 32 | address_low[slot]);
  }
  void set_item(unsigned slot, const void* item) {
    const auto address = reinterpret_cast<uint64_t>(item);
    address_high[slot] = static_cast<uint16_t>(address >> 32);
    address_low[slot] = static_cast<uint32_t>(address);
  }

  // No later than any expiry time here. Meaningful only while `timed` is not 0.
  int64_t earliest() const { return int64_t{earliest_high} << 32 | earliest_low; }
  void set_earliest(int64_t expires_at) {
    earliest_high = static_cast<uint16_t>(expires_at >> 32);
    earliest_low = static_cast<uint32_t>(expires_at);
  }

  std::array<uint8_t, kSlots> tags;  // 0 marks a vacant slot.
  std::array<uint32_t, kSlots> address_low;
  std::array<uint16_t, kSlots> address_high;
  uint32_t earliest_low;
  uint16_t earliest_high;
  uint8_t timed;   // A bit for each slot whose item has an expiry time.
  uint8_t passed;  // Items that found this bucket full and went on. It sticks at 255.
};

static_assert(sizeof(Bucket) == 64);
static_assert(std::endian::native == std::endian::little);

}  // namespace cowbell
