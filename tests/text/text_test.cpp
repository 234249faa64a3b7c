#include <gmock/gmock.h>

#include <array>
#include <random>

#include "formats/file.h"
#include "ingot/tokenizer.h"
#include "support/errors.h"
#include "support/temporary_folder.h"
#include "text/text_stream.h"
#include "text/utf8.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Utf8, EveryCodePointSurvivesARoundTrip) {
  for (char32_t code_point = 0; code_point <= 0x10FFFF; ++code_point) {
    const std::string text = to_utf8(code_point);
    const Utf8Character character = first_character(text);
    const bool is_surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
    ASSERT_EQ(character.kind == Utf8Character::Kind::valid, !is_surrogate);
    if (!is_surrogate) {
      ASSERT_TRUE(character.code_point == code_point && character.size_bytes == text.size());
    }
  }
}

TEST(Utf8, BadBytesAreLocated) {
  for (const char* text : {"ab\xC0\x80", "ab\xE0\x80\x80", "ab\xF4\x90\x80\x80", "ab\xE2\x82"}) {
    EXPECT_THAT(error_from([&] { require_utf8(text, "notes.txt"); }), HasSubstr("at offset 2"));
  }
}

TEST(TextStream, ACharacterSplitAcrossTokensComesOnceAndWhole) {
  TextStream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x99\x82z"), "🙂z");
  EXPECT_EQ(stream.push("\xFF\xE2\x82"), "\uFFFD");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

TEST(TextStream, NoPartOfAStopStringIsEmitted) {
  TextStream stream({"DEFGHIJ"});
  EXPECT_EQ(stream.push("ABC"), "ABC");
  for (const char* piece : {"DEF", "G", "HI", "J", "K"}) EXPECT_EQ(stream.push(piece), "");
  EXPECT_TRUE(stream.stopped());
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, WhatPrecedesAStopStringInItsTokenIsEmitted) {
  TextStream stream({"\n"});
  EXPECT_EQ(stream.push("?\n"), "?");
  EXPECT_TRUE(stream.stopped());
}

TEST(TextStream, AnyCutOfTheBytesGivesTheTextUpToTheStopString) {
  std::mt19937 random(7);
  const auto make_text = [&](size_t length) {
    std::string text;
    while (length-- > 0) text += std::array{"a", "b", "é", "語"}[random() % 4];
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string text = make_text(30);
    const std::string stop = make_text(1 + random() % 4);
    TextStream stream({stop});
    std::string emitted;
    for (size_t offset = 0, size = 0; offset < text.size(); offset += size) {
      size = 1 + random() % 5;
      const std::string piece = stream.push(text.substr(offset, size));
      require_utf8(piece, "a piece");
      emitted += piece;
    }
    ASSERT_EQ(emitted + stream.finish(), text.substr(0, text.find(stop)));
    ASSERT_EQ(stream.stopped(), text.find(stop) != std::string::npos);
  }
}

TEST(CharacterTokenizer, NumbersCharactersInOrderAndSurvivesSaving) {
  const TemporaryFolder folder;
  Tokenizer::from_characters("b語a\n\"b").save(folder.path());
  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  EXPECT_EQ(tokenizer.vocabulary_size(), 5);
  EXPECT_THAT(tokenizer.encode("\n\"ab語"), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(tokenizer.decode(std::array{4, 0, 2}), "語\na");
  EXPECT_THAT(error_from([&] { tokenizer.encode("aé"); }), HasSubstr("\"é\" (U+00E9)"));
  EXPECT_THAT(error_from([&] { tokenizer.token_bytes(5); }), HasSubstr("token id 5"));
}

class BytePairs : public ::testing::Test {
 protected:
  /// `root` and `model` are further members of those objects, which override the usual ones.
  Tokenizer load(const std::string& root = "", const std::string& model = "") {
    write_file(folder / "tokenizer.json",
               R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
                   "model": {"vocab": )" +
                   vocabulary + R"(, "merges": ["b c", ["a", "b"], "a a", "Ġ a"])" + model + "}" +
                   root + "}");
    return Tokenizer::load(folder.path());
  }

  TemporaryFolder folder;
  std::string vocabulary =
      R"({"a": 0, "b": 1, "c": 2, "Ġ": 3, "bc": 4, "ab": 5, "aa": 6, "Ġa": 7})";
};

TEST_F(BytePairs, MergeByRankThenFromTheLeftWithinEachWord) {
  const Tokenizer tokenizer = load();
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre(0, 4));
  EXPECT_THAT(tokenizer.encode("aaa a"), ElementsAre(6, 0, 7));
  EXPECT_EQ(tokenizer.decode(std::array{6, 0, 7}), "aaa a");
}

TEST_F(BytePairs, AWordOfAMillionLettersIsEncoded) {
  EXPECT_EQ(load().encode(std::string(1'000'000, 'a')), std::vector<int32_t>(500'000, 6));
}

TEST_F(BytePairs, TheLongestAddedTokenWins) {
  const Tokenizer tokenizer =
      load(R"(, "added_tokens": [{"id": 8, "content": "<x"}, {"id": 9, "content": "<x>"}])");
  EXPECT_THAT(tokenizer.encode("a<x>b<x"), ElementsAre(0, 9, 1, 8));
}

TEST_F(BytePairs, SavingRemovesAnotherTokenizersFiles) {
  const TemporaryFolder older;
  write_file(older / "vocab.json", vocabulary);
  write_file(older / "merges.txt", "#version: 0.2\r\na b\r\nb c");
  load();
  Tokenizer::load(older.path()).save(folder.path());
  EXPECT_THAT(Tokenizer::load(folder.path()).encode("abc"), ElementsAre(5, 2));
}

TEST_F(BytePairs, WhatIsNotImplementedIsRefusedByName) {
  for (const auto& [root, name] :
       {std::pair{R"(, "normalizer": {"type": "Nmt"})", "normalizer.type is \"Nmt\""},
        {R"(, "pre_tokenizer": {"type": "Whitespace"})", "Whitespace"},
        {R"(, "post_processor": {"type": "Other"})", "Other"},
        {R"(, "decoder": {"type": "CTC"})", "CTC"}}) {
    EXPECT_THAT(error_from([&] { load(root); }), HasSubstr(name));
  }
  for (const auto& [model, name] :
       {std::pair{R"(, "type": "WordLevel")", "WordLevel"},
        {R"(, "end_of_word_suffix": "</w>")", "end_of_word_suffix"},
        {R"(, "dropout": 0.1)", "dropout"},
        {R"(, "merges": ["c a"])", "\"ca\", which its vocabulary lacks"}}) {
    EXPECT_THAT(error_from([&] { load("", model); }), HasSubstr(name));
  }
}

}  // namespace
}  // namespace ingot::testing
