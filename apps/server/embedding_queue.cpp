#include "server/embeddings.h"

namespace ingot::server {

std::vector<float> EmbeddingQueue::embed(std::span<const Passage> passages,
                                         const std::function<bool()>& is_abandoned) {
  std::vector<float> values;
  while (!passages.empty()) {
    const auto piece = std::make_shared<Piece>();
    do {
      piece->token_count += std::ssize(piece->passages.emplace_back(passages.front()).ids);
      passages = passages.subspan(1);
    } while (!passages.empty() &&
             piece->token_count + std::ssize(passages.front().ids) <= embedder_.pass_tokens());
    {
      const std::scoped_lock lock(mutex_);
      waiting_.push_back(piece);
    }
    compute(worker_, is_abandoned, "embedding_failed", [&] {
      while (!piece->is_done()) run_waiting();
      if (piece->failure) throw Error(*piece->failure);
    });
    values.insert(values.end(), piece->values.begin(), piece->values.end());
  }
  return values;
}

void EmbeddingQueue::run_waiting() {
  std::vector<std::shared_ptr<Piece>> taken;
  std::unique_lock lock(mutex_);
  for (int64_t total = 0; !waiting_.empty(); waiting_.pop_front()) {
    const std::shared_ptr<Piece> piece = waiting_.front().lock();
    if (!piece) continue;
    total += piece->token_count;
    if (total > embedder_.pass_tokens() && !taken.empty()) break;
    taken.push_back(piece);
  }
  lock.unlock();
  run(taken);
}

void EmbeddingQueue::run(std::span<const std::shared_ptr<Piece>> pieces) const {
  std::vector<Passage> all;
  for (const auto& piece : pieces)
    all.insert(all.end(), piece->passages.begin(), piece->passages.end());
  try {
    const std::vector<float> values = embedder_(all);
    for (auto next = values.begin(); const auto& piece : pieces) {
      piece->values.assign(next, next + std::ssize(piece->passages) * embedder_.rules().width);
      next += std::ssize(piece->values);
    }
  } catch (const std::exception& error) {
    // One request's fault is not the others'.
    if (pieces.size() == 1) pieces[0]->failure = error.what();
    for (size_t i = 0; pieces.size() > 1 && i < pieces.size(); ++i) run(pieces.subspan(i, 1));
  }
}

}  // namespace ingot::server
