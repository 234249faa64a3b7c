#pragma once

#include <deque>

#include "server/answer.h"

namespace ingot::server {

/// Lets the passages of several requests share a pass.
class EmbeddingQueue {
 public:
  /// `worker` outlives this.
  EmbeddingQueue(Embedder embedder, Worker& worker)
      : embedder_(std::move(embedder)), worker_(worker) {}

  /// A whole row for each. Replies move on between the passes.
  std::vector<float> embed(std::span<const Passage> passages,
                           const std::function<bool()>& is_abandoned);

 private:
  /// At most a pass's worth of one request.
  struct Piece {
    std::vector<Passage> passages;
    int64_t token_count = 0;
    // Only the worker touches these, until a call has found the piece done.
    std::vector<float> values = {};
    std::optional<std::string> failure = {};

    bool is_done() const { return failure || !values.empty(); }
  };

  void run_waiting();
  void run(std::span<const std::shared_ptr<Piece>> pieces) const;

  Embedder embedder_;
  Worker& worker_;
  std::mutex mutex_;
  std::deque<std::weak_ptr<Piece>> waiting_;
};

/// What a request wants embedded, and how it answers with their rows.
struct EmbeddingJob {
  std::vector<Passage> passages;
  std::function<Json(std::span<float> rows)> answer;

  int64_t token_count() const;
};

/// OpenAI's /v1/embeddings, and the /v1/rerank of Cohere and Jina.
EmbeddingJob read_embeddings(const Service& service, Body& body);
EmbeddingJob read_rerank(const Service& service, Body& body);

}  // namespace ingot::server
