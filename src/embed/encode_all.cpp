#include "embed/encode_all.h"

#include <algorithm>
#include <future>
#include <thread>

namespace ingot {

std::vector<Passage> encode_all(const std::vector<std::string>& texts,
                                const std::function<Passage(const std::string&)>& encode) {
  const size_t share_count =
      std::clamp<size_t>(texts.size() / 64, 1, std::max(std::thread::hardware_concurrency(), 1U));
  std::vector<Passage> passages(texts.size());
  std::vector<std::future<void>> shares;
  shares.reserve(share_count);
  for (size_t first = 0; first < share_count; ++first) {
    shares.push_back(std::async(std::launch::async, [&, first] {
      for (size_t i = first; i < texts.size(); i += share_count) passages[i] = encode(texts[i]);
    }));
  }
  for (std::future<void>& share : shares) share.get();
  return passages;
}

}  // namespace ingot
