#include "support/one_pass.h"

#include <algorithm>

#include "ingot/sequence.h"
#include "support/devices.h"
#include "support/small_model.h"

namespace ingot::testing {

double error_of_pieces(const Model& model, const std::vector<int>& pieces) {
  const std::vector<int32_t> ids = random_ids(model.config().context);
  const std::vector<float> whole =
      logits_of(small_model(shared_device("cpu"), model.config()), ids);
  Sequence sequence(model, model.config().context);
  sequence.append(random_ids(5, 2));
  sequence.clear();
  std::vector<float> actual;
  std::vector<float> expected;
  for (const int count : pieces) {
    const std::vector<float> logits =
        sequence.append(std::span(ids).subspan(sequence.size(), count));
    actual.insert(actual.end(), logits.begin(), logits.end());
    std::copy_n(&whole[(sequence.size() - 1) * logits.size()], logits.size(),
                back_inserter(expected));
  }
  return relative_error(actual, expected);
}

void expect_scores_of_one_pass(const Model& reference, std::vector<int32_t> ids,
                               const Generation& reply) {
  const size_t prompt_size = ids.size();
  ids.insert(ids.end(), reply.ids.begin(), reply.ids.end());
  const Tensor all = Tensor::from_ids(reference.device(), {1, std::ssize(ids)}, ids);
  const std::vector<float> scores = log_softmax(reference(all)).to_floats();
  ASSERT_EQ(reply.scores.size(), reply.ids.size());
  for (size_t i = prompt_size; i < ids.size(); ++i) {
    ASSERT_NEAR(reply.scores[i - prompt_size].chosen.log_probability,
                scores[(i - 1) * reference.config().vocabulary_size + ids[i]], 1e-4)
        << "token " << i;
  }
}

}  // namespace ingot::testing
