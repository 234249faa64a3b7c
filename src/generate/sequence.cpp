#include "ingot/sequence.h"

#include <numeric>

#include "core/error.h"
#include "generate/stepper.h"
#include "ops/shared/launch.h"

namespace ingot {

Sequence::Sequence(const Model& model, int64_t capacity, CacheType cache)
    : stepper_(std::make_unique<Stepper>(
          model, Stepper::Sizes{.context = capacity,
                                .page_count = divide_up(capacity, page_length),
                                .choice_count = model.config().vocabulary_size,
                                .cache = cache})),
      capacity_(capacity) {
  std::vector<int32_t> pages(divide_up(capacity, page_length));
  std::iota(pages.begin(), pages.end(), 1);
  stepper_->set_pages(0, 0, pages);
}

Sequence::~Sequence() = default;

std::vector<float> Sequence::append(std::span<const int32_t> ids) {
  if (ids.empty()) fail("a sequence cannot be extended by no tokens");
  if (size_ + std::ssize(ids) > capacity_) {
    fail("a sequence with room for {} tokens cannot hold {}", capacity_, size_ + std::ssize(ids));
  }
  stepper_->model().check_ids(ids);
  while (ids.size() > 1) {
    const size_t count = stepper_->read(0, size_, ids.first(ids.size() - 1));
    size_ += static_cast<int64_t>(count);
    ids = ids.subspan(count);
  }
  const Row last{.id = ids[0], .position = static_cast<int32_t>(size_++), .wants_logits = true};
  return stepper_->step({&last, 1}).logits.at(0)();
}

}  // namespace ingot
