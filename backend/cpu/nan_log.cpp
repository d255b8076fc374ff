#include "backend/cpu/nan_log.h"

#include <algorithm>
#include <bit>

#include "ir/transforms/stamp_nans.h"

namespace tdl::cpu {
namespace {

constexpr std::uint64_t plain_nan = 0x7FF8'0000'0000'0000;
constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63U;
/// An f32 keeps the 22 bits of a double's payload from here up.
constexpr unsigned payload_shift = 29;
/// A payload is one of these, and for the first an entry's place.
constexpr std::uint64_t logged = 1U << 20U;
constexpr std::uint64_t left_out = 1U << 19U;

std::uint64_t payload_of(double nan) {
  return (std::bit_cast<std::uint64_t>(nan) & ~(plain_nan | sign_bit)) >> payload_shift;
}

std::uint64_t hash_of(std::span<const std::uint64_t> words) {
  std::uint64_t hash = 0;
  for (const std::uint64_t word : words) {
    hash = (hash ^ word) * 0x9E37'79B9'7F4A'7C15 + 1;
    hash ^= hash >> 32U;
  }
  return hash | sign_bit;
}

}  // namespace

void NanLog::stamp(std::uint64_t* words, std::int64_t operands, std::int64_t lanes) {
  static_assert(most_words == 1 + ir::most_nan_counters + 2);
  auto& log = *std::bit_cast<NanLog*>(words[0]);
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    std::uint64_t& value = words[(operands - 1) * lanes + lane];
    if ((value & ~sign_bit) != plain_nan) continue;
    std::array<std::uint64_t, most_words> own{};
    for (std::int64_t k = 1; k < operands - 1; ++k) own[k - 1] = words[k * lanes + lane];
    value |= log.add(std::span(own).first(operands - 2)) << payload_shift;
  }
}

std::uint64_t NanLog::add(std::span<const std::uint64_t> words) {
  const std::uint64_t hash = hash_of(words);
  if (hash % (std::uint64_t{1} << prefix_bits_) != kept_prefix_) return left_out;
  const std::uint64_t place = (hash >> prefix_bits_) % entries_.size();
  Entry& entry = entries_[place];
  std::uint64_t earlier = entry.hash.load(std::memory_order_relaxed);
  if (earlier == 0 && entry.hash.compare_exchange_strong(earlier, hash)) {
    std::ranges::copy(words, entry.words.begin());
  } else if (earlier != hash && !entry.is_shared.load(std::memory_order_relaxed)) {
    entry.is_shared = true;
  }
  return logged | place;
}

bool NanLog::is_stamped(double nan) const {
  const std::uint64_t place = payload_of(nan) - logged;
  return place < entries_.size() && entries_[place].hash != 0;
}

std::optional<std::vector<std::uint64_t>> NanLog::find_or_narrow(double nan) {
  const std::uint64_t place = payload_of(nan) - logged;
  const Entry& entry = entries_.at(place);
  if (!entry.is_shared) return std::vector(entry.words.begin(), entry.words.end());
  kept_prefix_ |= place << prefix_bits_;
  prefix_bits_ += place_bits;
  entries_ = std::vector<Entry>(entries_.size());
  return std::nullopt;
}

}  // namespace tdl::cpu
