// Each part of a split model is a GGUF that says which it is. The first also has the metadata.

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "core/error.h"
#include "formats/gguf.h"
#include "formats/gguf_names.h"
#include "ingot/model_source.h"

namespace ingot {
namespace {

constexpr int64_t max_count = std::numeric_limits<int32_t>::max();

/// A file that was merged from parts says 0.
int64_t part_count(const Gguf& file) {
  const GgufValue count = file["split.count"];
  return count.present() ? std::max<int64_t>(count.integer(0, max_count), 1) : 1;
}

int64_t whole_tensor_count(const Gguf& part) {
  return part["split.tensors.count"].integer(0, max_count);
}

void check_place(const Gguf& part, int number, int count) {
  if (part_count(part) == 1) {
    fail("{} is named as part {} of {}, but is not a part of a split GGUF", part.name(), number,
         count);
  }
  const int64_t own_number = part["split.no"].integer(0, max_count) + 1;
  if (own_number == number && part_count(part) == count) return;
  fail("{} is named as part {} of {}, but holds part {} of {}. Copy or download it again.",
       part.name(), number, count, own_number, part_count(part));
}

}  // namespace

Gguf::Gguf(const Path& path)
    : Gguf(open_parts(MappedFile(path), [&](const Path& name) {
        const Path neighbour = path.parent_path() / name;
        return is_file(neighbour) ? std::optional(MappedFile(neighbour)) : std::nullopt;
      })) {}

Gguf Gguf::open(const ModelSource& source) {
  const Path file = source.gguf_name();
  const std::optional<MappedFile> named = source.map_weights(file.string());
  if (!named) source.fail_for_lack_of(file.string());
  return open_parts(*named, [&](const Path& name) {
    return source.map_weights((file.parent_path() / name).string());
  });
}

Gguf Gguf::open_parts(const MappedFile& named, const MapNeighbour& map_neighbour) {
  Gguf opened(named);
  const auto name = GgufPartName::parse(named.path().filename().string());
  const bool has_part_name = name && name->count > 1;
  if (part_count(opened) == 1) {
    // A whole file may have any name, unless it has taken the place of a part.
    if (!has_part_name || !map_neighbour(name->with_number(name->number % name->count + 1)))
      return opened;
  }
  if (!has_part_name) {
    opened["split.count"].reject(fmt::format(
        "so it is a part, and the others are found only if all have names such as {}",
        GgufPartName{.stem = "NAME", .count = static_cast<int>(part_count(opened))}.with_number(
            1)));
  }
  check_place(opened, name->number, name->count);

  const auto open_part = [&](int number) {
    if (number == name->number) return opened;
    const std::string file = name->with_number(number);
    const std::optional<MappedFile> mapped = map_neighbour(file);
    if (!mapped) {
      fail("{} is missing. It is part {} of {} of a split GGUF.",
           (named.path().parent_path() / file).string(), number, name->count);
    }
    Gguf part(*mapped);
    check_place(part, number, name->count);
    return part;
  };
  Gguf whole = open_part(1);
  for (int number = 2; number <= name->count; ++number) whole.append(open_part(number));
  if (std::cmp_not_equal(whole.tensor_count_, whole_tensor_count(whole))) {
    fail("{} and its other parts hold {} tensors, but should hold {}. One is of another split.",
         whole.name_, whole.tensor_count_, whole_tensor_count(whole));
  }
  return whole;
}

void Gguf::append(const Gguf& part) {
  if (whole_tensor_count(part) != whole_tensor_count(*this)) {
    fail("{} is a part of a model of {} tensors, and {} of another, of {}", part.name_,
         whole_tensor_count(part), name_, whole_tensor_count(*this));
  }
  std::set<std::string_view> earlier;
  for (const GgufTensor& tensor : tensors_) earlier.insert(tensor.name);
  for (const GgufTensor& tensor : part.tensors_) {
    if (!earlier.contains(tensor.name)) continue;
    fail("{} holds {}, and so does an earlier part. They are of different splits.", part.name_,
         tensor.name);
  }
  files_.push_back(part.file());
  tensors_.insert(tensors_.end(), part.tensors_.begin(), part.tensors_.end());
  tensor_count_ += part.tensor_count_;
  if (refusal_.empty()) refusal_ = part.refusal_;
}

}  // namespace ingot
