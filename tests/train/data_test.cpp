#include "ingot/data.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "formats/file.h"
#include "ingot/ingot.h"
#include "support/errors.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;
using Ids = std::vector<int32_t>;

Ids counting(int64_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

TEST(Epochs, EachHasEveryWindowOnceInAnOrderOfItsOwn) {
  constexpr int context = 4;
  constexpr int rows = 3;
  for (const int window_count : {1, 2, 16, 17, 1000}) {
    SCOPED_TRACE(window_count);
    const TextData data("counting", Tokens(counting(window_count * context + 1)), {},
                        TextData::Order::epochs);
    Ids windows;
    for (int step = 0; step < window_count; ++step) {
      const Batch batch = data.batch(5, step, rows, context);
      for (int start = 0; start < rows * context; start += context) {
        ASSERT_EQ(batch.inputs[start] % context, 0);
        ASSERT_EQ(batch.targets[start + context - 1], batch.inputs[start] + context);
        windows.push_back(batch.inputs[start] / context);
      }
    }
    Ids previous = counting(window_count);
    for (auto first = windows.begin(); first != windows.end(); first += window_count) {
      const Ids epoch(first, first + window_count);
      EXPECT_TRUE(std::ranges::is_permutation(epoch, previous));
      EXPECT_TRUE(window_count < 16 || epoch != previous);
      previous = epoch;
    }
  }
}

TEST(Epochs, ResumingAcrossABoundaryGivesTheSameBits) {
  const TemporaryFolder folder;
  std::string text;
  for (const int32_t id : random_ids(400)) text += static_cast<char>('A' + id);
  write_file(folder / "text", text);
  prepare({folder / "text"}, folder / "shards", {.shard_tokens = 50});
  const TokenFiles files = open_token_files(folder / "shards");
  EXPECT_EQ(files.data.training().read(0, 360), random_ids(360));

  // An epoch has 14 windows, so it ends within the fifth step, and the next within the tenth.
  TrainOptions options{.step = {.batch = 3, .context = 24, .dropout = 0.2F}, .steps = 10};
  const auto weights_after_training = [&](const char* run) {
    const Model model = small_model(Device::open("cpu"));
    train(model, *files.tokenizer, open_token_files(folder / "shards").data, folder / run, options);
    return all_parameters(model);
  };
  const std::vector<float> expected = weights_after_training("whole");
  options.should_stop = [](int64_t step) { return step == 4 || step == 5; };
  EXPECT_NE(weights_after_training("parts"), expected);
  options.start = StartMode::resume;
  EXPECT_NE(weights_after_training("parts"), expected);
  EXPECT_EQ(weights_after_training("parts"), expected);
}

TEST(Tokens, ARangeOutsideThemIsAnError) {
  EXPECT_THAT(error_from([] { Tokens(counting(5)).read(3, 3); }),
              HasSubstr("cannot take 3 tokens at position 3 of 5"));
}

TEST(Cuts, NoneChangesTheIds) {
  const std::string text =
      "It's  a\n\n test <|endoftext|>\n of\u3000 \u00A0cuts:\t\t12 日本語\r\nand's <|endoftext|> x "
      " ";
  const std::string repeated = text + text;
  for (const Tokenizer& tokenizer : {Tokenizer::learn(std::vector<std::string_view>{repeated}, 400),
                                     Tokenizer::from_characters(text)}) {
    Ids ids;
    int part_count = 0;
    for (size_t begin = 0; begin < text.size(); ++part_count) {
      const size_t end = tokenizer.next_cut(text, begin + 1);
      const Ids part = tokenizer.encode_part(text, std::exchange(begin, end), end);
      ids.insert(ids.end(), part.begin(), part.end());
    }
    EXPECT_GE(part_count, 10);
    EXPECT_EQ(ids, tokenizer.encode(text));
  }
}

}  // namespace
}  // namespace ingot::testing
