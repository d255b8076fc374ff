#pragma once
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tdl::cpu {

/// Where `stamp` writes, from any thread. A program may make and discard any number of NaNs, so an entry's
/// place is a hash of its words, and a place that two share is sorted out by running the program again.
class NanLog {
 public:
  /// Called by generated code, with a row of `lanes` words for each operand.
  static void stamp(std::uint64_t* words, std::int64_t operands, std::int64_t lanes);

  bool is_stamped(double nan) const;
  /// The site and the other operands that made `nan`. If several may have, it gives nothing, and keeps only
  /// those from then on.
  std::optional<std::vector<std::uint64_t>> find_or_narrow(double nan);

 private:
  static constexpr int place_bits = 16;
  static constexpr std::size_t most_words = 13;

  struct Entry {
    std::atomic<std::uint64_t> hash;  // 0 if it is free
    std::atomic<bool> is_shared;
    std::array<std::uint64_t, most_words> words;
  };

  /// Gives the payload.
  std::uint64_t add(std::span<const std::uint64_t> words);

  std::vector<Entry> entries_ = std::vector<Entry>(std::size_t{1} << place_bits);
  std::uint64_t kept_prefix_ = 0;  // the low bits of the hashes that are kept
  int prefix_bits_ = 0;
};

}  // namespace tdl::cpu
