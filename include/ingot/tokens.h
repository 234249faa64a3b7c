#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace ingot {

/// A sequence of token ids in any number of pieces, such as mapped files. Copies share the ids.
class Tokens {
 public:
  /// Ids that lie side by side.
  struct Piece {
    std::shared_ptr<const std::byte> data;
    int64_t count = 0;
    int id_bytes = 4;  ///< 2 for unsigned 16-bit ids.
  };

  Tokens() = default;
  explicit Tokens(std::vector<int32_t> ids);

  void append(Piece piece);

  int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }

  /// Both throw if the range is not within the sequence.
  Tokens slice(int64_t start, int64_t count) const;
  std::vector<int32_t> read(int64_t start, int64_t count) const;

 private:
  std::vector<Piece> pieces_;
  std::vector<int64_t> ends_;  // The number of ids up to the end of each piece.
};

}  // namespace ingot
