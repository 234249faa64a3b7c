#include "train/data/data_set.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/ascii.h"
#include "formats/hub.h"
#include "formats/hub_cache.h"
#include "formats/packed_file.h"
#include "ingot/examples.h"
#include "text/pattern.h"
#include "text/text_stream.h"
#include "train/data/shards.h"

namespace ingot {
namespace {

enum class Split : uint8_t { none, training, validation, test };

/// What the words of a file's name, and of its folders', say of it.
struct NamedFile {
  std::string path;
  Split split = Split::none;
  std::vector<std::string> subset = {};  ///< The other words, such as "socratic".
  std::string shard = {};                ///< Such as "00001-of-00004".
};

Split split_of(const std::string& word) {
  static const std::map<std::string, Split> words{
      {"train", Split::training},        {"training", Split::training},
      {"val", Split::validation},        {"valid", Split::validation},
      {"validation", Split::validation}, {"dev", Split::validation},
      {"eval", Split::validation},       {"test", Split::test},
      {"testing", Split::test}};
  return words.contains(word) ? words.at(word) : Split::none;
}

NamedFile describe(const std::string& path) {
  // A shard's number may be followed by a hash.
  static const Pattern parts(R"([0-9]{5}-of-[0-9]{5}(-[0-9a-f]{16})?|[^-_. /]+)");
  NamedFile file{path};
  const std::string lower = lower_case(path);
  TextStream valid;  // A name need not be UTF-8.
  parts.scan(valid.push(lower.substr(0, lower.rfind(inner_extension(path)))),
             [&](std::string_view part, bool is_word) {
               const std::string word(part);
               if (!is_word || word == "data") return;
               if (word.find("-of-") != std::string::npos) {
                 file.shard = word.substr(0, 14);
               } else if (split_of(word) != Split::none) {
                 file.split = split_of(word);
               } else if (word.find_first_not_of("0123456789") != std::string::npos) {
                 file.subset.push_back(word);
               }
             });
  return file;
}

bool is_data(const NamedFile& file) {
  static const std::set<std::string> descriptions{
      "dataset_info.json",    "dataset_infos.json", "dataset_dict.json",      "state.json",
      "tokens.json",          "config.json",        "generation_config.json", "tokenizer.json",
      "tokenizer_config.json"};
  const Path path = file.path;
  if (std::ranges::any_of(path, [](const Path& it) { return it.string().starts_with('.'); }) ||
      descriptions.contains(path.filename().string())) {
    return false;
  }
  return names_examples(path) || (inner_extension(path) == ".txt" && file.split != Split::none);
}

std::string subset_of(const NamedFile& file) { return fmt::to_string(fmt::join(file.subset, "-")); }

/// `way_out` follows the names, if several subsets or formats have files to train on.
void keep_one_subset(std::vector<NamedFile>& files, const std::string& name,
                     std::string_view way_out) {
  std::map<std::string, std::string> subsets;
  for (const NamedFile& file : files) {
    if (file.split == Split::training)
      subsets.try_emplace(subset_of(file) + inner_extension(file.path), file.path);
  }
  if (subsets.size() > 1) {
    std::vector<std::string> firsts;
    firsts.reserve(subsets.size());
    for (const auto& [subset, first] : subsets) firsts.push_back(first);
    fail("{} has several sets to train on: {:.600}. {}", name,
         fmt::to_string(fmt::join(firsts, ", ")), way_out);
  }
  if (subsets.empty()) return;
  const std::string subset = subset_of(describe(subsets.begin()->second));
  // Beside my_train.csv, val.csv serves if it has no rival.
  const bool has_choice = std::ranges::count(files, Split::validation, &NamedFile::split) > 1;
  for (NamedFile& file : files) {
    if (file.split == Split::none || (has_choice && subset_of(file) != subset))
      file.split = Split::test;
  }
}

void require_all_shards(const std::vector<NamedFile>& files, const std::string& name) {
  for (const NamedFile& file : files) {
    if (file.shard.empty() || file.split == Split::test) continue;
    const auto found = std::ranges::count_if(
        files, [&](const NamedFile& it) { return it.split == file.split && !it.shard.empty(); });
    if (const int count = std::stoi(file.shard.substr(9)); found < count)
      fail("{} has only {} of the {} shards that {} belongs to", name, found, count, file.path);
  }
}

/// `locate` gives a file's local path.
DataFiles divide(std::vector<NamedFile> files, const std::string& name, std::string_view way_out,
                 const std::function<Path(const std::string&)>& locate) {
  keep_one_subset(files, name, way_out);
  require_all_shards(files, name);
  DataFiles divided;
  std::vector<std::string> unused;
  for (const NamedFile& file : files) {
    if (file.split == Split::test) {
      unused.push_back(file.path);
    } else {
      (file.split == Split::validation ? divided.validation : divided.training)
          .push_back(locate(file.path));
    }
  }
  if (divided.training.empty())
    fail("{} has only files to validate or test on, such as {}. {}", name, files[0].path, way_out);
  if (!unused.empty()) {
    warn(
        "{} of the files of {} are for testing or of another set, and are not used. The first is "
        "{}.",
        unused.size(), name, unused[0]);
  }
  return divided;
}

std::vector<NamedFile> data_among(const std::vector<std::string>& paths) {
  std::vector<NamedFile> files;
  for (const std::string& path : paths) {
    if (NamedFile file = describe(path); is_data(file)) files.push_back(std::move(file));
  }
  return files;
}

DataFiles in_folder(const Path& folder) {
  const std::vector<std::string> names = names_in(folder);
  const auto is_tokens = [](const std::string& name) { return name.ends_with(".bin"); };
  if (holds_shards(folder) || std::ranges::any_of(names, is_tokens)) return {{folder}};
  const std::vector<NamedFile> files = data_among(files_in_snapshot(folder));
  if (files.empty()) return {{folder}};
  return divide(files, folder.string(), "Name the files with --data and --val-data.",
                [&](const std::string& file) { return folder / file; });
}

/// A mistyped file is no reason to ask the hub.
std::optional<HubName> hub_name_of(const Path& path) {
  std::string text = path.string();
  if (const size_t start = ("/" + text).find("/datasets/");
      start != std::string::npos && !is_folder(*path.begin())) {
    text.erase(0, start + 9);
  }
  std::optional<HubName> name = HubName::parse(text);
  if (!name || name->model.find('/') == std::string::npos || is_folder(*path.begin())) return {};
  const std::string extension = inner_extension(name->model);
  if (names_examples(name->model) || extension == ".txt" || extension == ".bin") return {};
  name->is_data_set = true;
  return name;
}

DataFiles on_hub(const HubName& name, const HubOptions& options) {
  HubRepository repository(name, options);
  std::vector<NamedFile> files = data_among(repository.list_files());
  if (files.empty()) {
    fail("{} is no file or folder, and {}", name.model,
         repository.unreachable().empty() ? "the hub has no data set of that name with examples"
                                          : repository.unreachable());
  }
  if (name.tag) {
    const std::string example = files[0].path;
    const std::string wanted = "-" + subset_of(describe(*name.tag + ".x")) + "-";
    std::erase_if(files, [&](const NamedFile& file) {
      return file.path != *name.tag &&
             ("-" + subset_of(file) + "-").find(wanted) == std::string::npos;
    });
    if (files.empty())
      fail("{} has no set {}. It has files such as {}.", name.model, *name.tag, example);
    if (files.size() == 1) files[0].split = Split::none;
  }
  return divide(
      files, name.model,
      fmt::format("Choose by a word of their names, or a whole name: --data {}:NAME", name.model),
      [&](const std::string& file) {
        if (std::optional<Path> path = repository.fetch(file)) return *std::move(path);
        fail("cannot download {} of {}: {}", file, name.model, repository.unreachable());
      });
}

}  // namespace

DataFiles find_data_files(const Path& path, const HubOptions& hub) {
  if (is_folder(path)) return in_folder(path);
  std::error_code ignored;
  const std::optional<HubName> name =
      path.empty() || exists(path, ignored) ? std::nullopt : hub_name_of(path);
  return name ? on_hub(*name, hub) : DataFiles{{path}};
}

}  // namespace ingot
