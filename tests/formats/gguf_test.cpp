#include "formats/gguf.h"

#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <random>

#include "ingot/error.h"
#include "ingot/model_source.h"
#include "support/errors.h"
#include "support/full_disk.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class GgufFile : public ::testing::Test {
 protected:
  GgufFile() {
    metadata.set_text("text", "llama");
    metadata.set_integer("integer", 70'000);
    metadata.set_number("number", 0.25);
    metadata.set_boolean("boolean", true);
    metadata.set_texts("texts", std::array<std::string, 3>{"a", "", "bc"});
    metadata.set_integers("integers", std::array{-1, 5});
    metadata.set_numbers("numbers", std::array{1.5f});
    write();
  }

  void write() const {
    write_gguf(path, metadata, {{"first", DType::f32, {3}}, {"second", DType::q8_0, {2, 32}}},
               [&](size_t index, const File& file) { file.write(bytes_of(contents[index])); });
  }

  /// Overwrites a field that starts `distance` bytes after the first `marker`.
  template <typename Field>
  void patch(std::string_view marker, size_t distance, Field value) const {
    std::string bytes = read_file(path);
    std::memcpy(&bytes[bytes.find(marker) + marker.size() + distance], &value, sizeof value);
    write_file(path, bytes);
  }

  std::string error() const {
    return error_from([&] { Gguf(path).tensors(); });
  }

  TemporaryFolder folder;
  Path path = folder / "model.gguf";
  GgufMetadata metadata;
  std::array<std::string, 2> contents{std::string(12, 'x'), std::string(68, 'y')};
};

TEST_F(GgufFile, WhatIsWrittenIsReadBack) {
  const Gguf file(path);
  EXPECT_EQ(file["text"].text(), "llama");
  EXPECT_EQ(file["integer"].integer(0, 70'000), 70'000);
  EXPECT_EQ(file["number"].number(), 0.25);
  EXPECT_TRUE(file["boolean"].boolean_or(false));
  EXPECT_THAT(file["texts"].texts(), ElementsAre("a", "", "bc"));
  EXPECT_THAT(file["integers"].integers(-1, 5), ElementsAre(-1, 5));
  EXPECT_THAT(file["numbers"].numbers(), ElementsAre(1.5f));
  EXPECT_THAT(file["absent"].texts(), ElementsAre());

  ASSERT_EQ(file.tensors().size(), 2);
  EXPECT_EQ(file.tensors()[1].dtype, DType::q8_0);
  EXPECT_THAT(file.tensors()[1].shape, ElementsAre(2, 32));
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(text_of(file.tensors()[i].bytes), contents[i]);

  GgufMetadata copied;
  for (const auto& [key, value] : file.metadata()) copied.copy(value);
  EXPECT_EQ(copied.encoded(), metadata.encoded());
}

TEST_F(GgufFile, ErrorsNameTheKeyAndItsValue) {
  const Gguf file(path);
  EXPECT_THAT(error_from([&] { file["text"].integer(1, 9); }),
              HasSubstr("model.gguf: text is \"llama\", but should be an integer from 1 to 9"));
  EXPECT_THAT(error_from([&] { file["absent"].text(); }), HasSubstr("absent is missing"));
  EXPECT_THAT(error_from([&] { file["integers"].texts(); }), HasSubstr("a list of texts"));
  EXPECT_THAT(error_from([&] { file["integers"].integers(0, 9); }), HasSubstr("holds -1"));
}

TEST_F(GgufFile, AnUnknownTypeIsRefusedByNameAndTheMetadataStaysReadable) {
  const size_t type_distance = 4 + 2 * 8;
  for (const auto& [number, name] : {std::pair(15, "Q8_K"), {41, "Q1_0"}, {99, "of type 99"}}) {
    patch("second", type_distance, number);
    EXPECT_THAT(error(), HasSubstr(std::string("second is ") + name + ", which is not impl"));
    EXPECT_EQ(Gguf(path)["text"].text(), "llama");
  }
}

TEST_F(GgufFile, DamageIsNamed) {
  const auto error_with = [&](std::string_view marker, size_t distance, auto value) {
    write();
    patch(marker, distance, value);
    return error();
  };
  const uint64_t huge = uint64_t{1} << 62;
  EXPECT_THAT(error_with("GGUF", 0, 1), HasSubstr("version 1"));
  EXPECT_THAT(error_with("GGUF", 4, huge), HasSubstr("the number of tensors"));
  EXPECT_THAT(error_with("texts", 8, huge), HasSubstr("the length of texts"));
  EXPECT_THAT(error_with("texts", 16, huge), HasSubstr("truncated"));
  EXPECT_THAT(error_with("second", 0, 5), HasSubstr("5 dimensions"));
  EXPECT_THAT(error_with("second", 4, 33), HasSubstr("multiples of 32"));
  EXPECT_THAT(error_with("second", 12, huge), HasSubstr("a size of second"));
  EXPECT_THAT(error_with("second", 24, 8), HasSubstr("not aligned"));
  EXPECT_THAT(error_with("second", 24, 0), HasSubstr("overlap"));
  EXPECT_THAT(error_with("second", 24, ~uint64_t{31}), HasSubstr("truncated"));
}

TEST_F(GgufFile, AnyCutOrChangedByteGivesAnErrorOrBytesWithinTheFile) {
  const std::string intact = read_file(path);
  std::mt19937 random(1);
  for (size_t i = 0; i <= intact.rfind('y'); ++i) {
    File(path, File::Mode::replace).write(bytes_of(intact).first(i));
    EXPECT_THROW(Gguf{path}, Error) << i;

    std::string changed = intact;
    changed[i] = static_cast<char>(random());
    File(path, File::Mode::replace).write(bytes_of(changed));
    error_from([&] {
      const Gguf file(path);
      for (const auto& [key, value] : file.metadata()) EXPECT_NE(value.summary(), "");
      for (const GgufTensor& tensor : file.tensors()) {
        EXPECT_LE(tensor.bytes.data() + tensor.bytes.size(),
                  std::to_address(file.file().bytes().end()));
      }
    });
  }
}

TEST_F(GgufFile, AFullDiskLeavesTheOldFile) {
  metadata.set_text("text", "new");
  EXPECT_THAT(error_from([&] {
                const FullDisk full(100);
                write();
              }),
              HasSubstr("cannot write"));
  EXPECT_EQ(Gguf(path)["text"].text(), "llama");
}

TEST_F(GgufFile, IsAModelSource) {
  const ModelSource source(path);
  EXPECT_TRUE(source.is_gguf());
  EXPECT_EQ(source.gguf_path(), path);
  EXPECT_FALSE(source.find("config.json"));
  EXPECT_FALSE(ModelSource(folder.path()).is_gguf());
  EXPECT_THAT(error_from([] { ModelSource("typo.gguf"); }),
              HasSubstr("there is no file typo.gguf"));
}

}  // namespace
}  // namespace ingot::testing
