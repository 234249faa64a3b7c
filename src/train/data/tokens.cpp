#include "ingot/tokens.h"

#include <algorithm>

#include "core/error.h"

namespace ingot {

Tokens::Tokens(std::vector<int32_t> ids) {
  const auto owner = std::make_shared<const std::vector<int32_t>>(std::move(ids));
  append({{owner, reinterpret_cast<const std::byte*>(owner->data())}, std::ssize(*owner)});
}

void Tokens::append(Piece piece) {
  if (piece.id_bytes != 2 && piece.id_bytes != 4) {
    fail("a token id takes 2 or 4 bytes, not {}", piece.id_bytes);
  }
  if (piece.count <= 0) return;
  ends_.push_back(size() + piece.count);
  pieces_.push_back(std::move(piece));
}

Tokens Tokens::slice(int64_t start, int64_t count) const {
  if (start < 0 || count < 0 || count > size() - start) {
    fail("cannot take {} tokens at position {} of {}", count, start, size());
  }
  Tokens result;
  for (size_t index = std::ranges::upper_bound(ends_, start) - ends_.begin(); result.size() < count;
       ++index) {
    const Piece& piece = pieces_[index];
    const int64_t left_in_piece = ends_[index] - start - result.size();
    const std::byte* first = piece.data.get() + (piece.count - left_in_piece) * piece.id_bytes;
    result.append(
        {{piece.data, first}, std::min(left_in_piece, count - result.size()), piece.id_bytes});
  }
  return result;
}

std::vector<int32_t> Tokens::read(int64_t start, int64_t count) const {
  const Tokens wanted = slice(start, count);
  std::vector<int32_t> ids(count);
  auto next = ids.begin();
  for (const Piece& piece : wanted.pieces_) {
    const std::byte* data = piece.data.get();
    next = piece.id_bytes == 2
               ? std::copy_n(reinterpret_cast<const uint16_t*>(data), piece.count, next)
               : std::copy_n(reinterpret_cast<const int32_t*>(data), piece.count, next);
  }
  return ids;
}

}  // namespace ingot
