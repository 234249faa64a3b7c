#include <gmock/gmock.h>

#include <array>
#include <random>

#include "formats/file.h"
#include "formats/hub.h"
#include "formats/json.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "support/errors.h"
#include "support/full_disk.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(File, AFullDiskLeavesTheOldContentsAndNothingElse) {
  const TemporaryFolder folder;
  write_file(folder / "a", "old");
  const std::string error = error_from([&] {
    const FullDisk full(100);
    write_file(folder / "a", std::string(1000, 'x'));
  });
  EXPECT_THAT(error, HasSubstr("cannot write " + (folder / "a").string()));
  EXPECT_EQ(read_file(folder / "a"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(File, AMappingKeepsItsBytesWhenTheFileIsReplaced) {
  const TemporaryFolder folder;
  write_file(folder / "a", "first");
  const MappedFile mapped(folder / "a");
  write_file(folder / "a", "");
  EXPECT_EQ(text_of(mapped.bytes()), "first");
  EXPECT_TRUE(MappedFile(folder / "a").bytes().empty());
}

TEST(File, ErrorsNameThePathAndTheCause) {
  const TemporaryFolder folder;
  EXPECT_THAT(error_from([&] { read_file(folder / "nothing"); }),
              HasSubstr("nothing: No such file"));
  EXPECT_THAT(error_from([&] { read_file(folder.path()); }), HasSubstr("Is a directory"));
}

TEST(Json, ErrorsNameTheFileAndTheKey) {
  const auto json =
      JsonValue::parse(R"({"a": {"b": [1, "x"]}, "big": 18446744073709551615})", "f.json");
  EXPECT_EQ(json["a"]["b"].items()[0].integer(0, 9), 1);
  EXPECT_FALSE(json["none"]["deeper"].present());
  EXPECT_EQ(error_from([&] { json["a"]["b"].items()[1].integer(0, 9); }),
            R"(f.json: a.b[1] is "x", but should be a whole number from 0 to 9)");
  EXPECT_EQ(error_from([&] { json["c"].text(); }), "f.json: c is missing, but should be a string");
  EXPECT_THAT(error_from([&] { json["big"].integer(-9, 9); }), HasSubstr("big is 1844"));
  EXPECT_THAT(error_from([] { JsonValue::parse("{\n\"a\":", "f.json"); }),
              AllOf(HasSubstr("f.json is not valid JSON"), HasSubstr("line 2")));
}

TEST(Json, DeepNestingDoesNotExhaustTheStack) {
  const std::string text = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_THAT(error_from([&] { JsonValue::parse(text, "f.json").text(); }),
              HasSubstr("f.json is nested over 64 deep"));
}

TEST(Npy, TheDataFollowsAnAlignedHeader) {
  const TemporaryFolder folder;
  const std::array values{1.0F, 2.0F, 3.0F};
  write_npy(folder / "a.npy", {1, 3}, values);
  const std::string file = read_file(folder / "a.npy");
  EXPECT_THAT(file, HasSubstr("'shape': (1,3,)"));
  EXPECT_EQ(file.size() % 64, sizeof values);
  EXPECT_TRUE(file.ends_with("\n" + std::string(text_of(std::as_bytes(std::span(values))))));
}

class SafetensorsFile : public ::testing::Test {
 protected:
  std::string error_for_file(const std::string& contents) {
    write_file(path, contents);
    return error_from([&] { Safetensors::open_file(path); });
  }

  std::string error_for_header(const std::string& header) {
    const std::array<uint64_t, 1> size{header.size()};
    return error_for_file(std::string(text_of(std::as_bytes(std::span(size)))) + header +
                          "01234567");
  }

  std::string error_for_index(const std::string& weight_map) {
    write_file(folder / "model.safetensors.index.json", R"({"weight_map": )" + weight_map + "}");
    return error_from([&] { Safetensors::open_model(folder.path()); });
  }

  TemporaryFolder folder;
  Path path = folder / "part.safetensors";
  StoredTensors tensors{{"matrix", {"F16", {2, 2}, bytes_of("abcdefgh")}},
                        {"nothing", {"F32", {0, 3}, {}}},
                        {"scalar", {"I32", {}, bytes_of("ijkl")}}};
};

TEST_F(SafetensorsFile, ReadsBackWhatWasWritten) {
  write_safetensors(path, tensors, {{"note", "a \"b\"\n"}});
  const Safetensors file = Safetensors::open_file(path);
  EXPECT_EQ(file.metadata().at("note"), "a \"b\"\n");
  ASSERT_EQ(file.tensors().size(), tensors.size());
  for (const auto& [name, tensor] : file.tensors()) {
    EXPECT_EQ(tensor.type, tensors[name].type);
    EXPECT_EQ(tensor.shape, tensors[name].shape);
    EXPECT_EQ(text_of(tensor.bytes), text_of(tensors[name].bytes));
  }
}

TEST_F(SafetensorsFile, EveryTruncationIsReportedAsOne) {
  write_safetensors(path, tensors, {});
  const std::string whole = read_file(path);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(error_for_file(whole.substr(0, size)), HasSubstr("part.safetensors is truncated"));
  }
}

TEST_F(SafetensorsFile, ADamagedHeaderNeverYieldsBytesOutsideTheData) {
  write_safetensors(path, tensors, {});
  const std::string whole = read_file(path);
  std::mt19937 random(1);
  int opened = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string damaged = whole;
    damaged[random() % (whole.size() - 12)] = "0123456789-,[]\"{}"[random() % 17];
    write_file(path, damaged);
    try {
      const Safetensors file = Safetensors::open_file(path);
      for (const auto& [name, tensor] : file.tensors()) {
        EXPECT_THAT("abcdefghijkl", HasSubstr(std::string(text_of(tensor.bytes))));
      }
      ++opened;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("part.safetensors"));
    }
  }
  EXPECT_GT(opened, 0);
}

TEST_F(SafetensorsFile, SizesAndOffsetsMustAgree) {
  EXPECT_THAT(error_for_header(R"({"a": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}})"),
              HasSubstr("takes 12 bytes, but has 8"));
  EXPECT_THAT(error_for_header(R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [8, 4]}})"),
              HasSubstr("a.data_offsets[1] is 4"));
  EXPECT_THAT(
      error_for_header(
          R"({"a": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})"),
      HasSubstr("a.shape[1]"));
  EXPECT_THAT(error_for_header(R"({"a": {"dtype": "Q3", "shape": [], "data_offsets": [0, 1]}})"),
              HasSubstr("Q3"));
  EXPECT_THAT(error_for_header(R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
                                   "b": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}})"),
              HasSubstr("overlap"));
  EXPECT_THAT(error_for_file("Some other file"), HasSubstr("is not a safetensors file"));
}

TEST_F(SafetensorsFile, ShardsAreFoundThroughTheIndex) {
  write_safetensors(path, tensors, {});
  write_safetensors(folder / "more", {{"extra", tensors["scalar"]}}, {});
  EXPECT_THAT(error_for_index(R"({"matrix": "gone"})"), HasSubstr("has no gone"));
  EXPECT_THAT(error_for_index(R"({"matrix": "more"})"), HasSubstr("does not hold that tensor"));
  for (const std::string& outside : {std::string("../more"), (folder / "more").string()}) {
    EXPECT_THAT(error_for_index(R"({"extra": ")" + outside + "\"}"), HasSubstr("the same folder"));
  }
  error_for_index(R"({"matrix": "part.safetensors", "extra": "more"})");
  EXPECT_EQ(Safetensors::open_model(folder.path()).tensors().size(), 4);
}

TEST(ModelSource, TellsFoldersFromHubNames) {
  for (const char* name : {"gpt2", "openai-community/gpt2", "a_b/C.1"}) {
    EXPECT_TRUE(HubName::parse(name)) << name;
  }
  for (const char* name : {"", "/a", "a/", "./a", "../a", "a/..", "a/b/c", "a b", "a?b"}) {
    EXPECT_FALSE(HubName::parse(name)) << name;
  }
  const TemporaryFolder folder;
  EXPECT_THAT(error_from([&] { ModelSource(folder / "none").name(); }), HasSubstr("no folder"));
  EXPECT_THAT(error_from([&] { ModelSource(folder.path()).require("config.json"); }),
              HasSubstr("has no config.json"));
}

}  // namespace
}  // namespace ingot::testing
