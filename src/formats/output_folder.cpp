#include "formats/output_folder.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"

namespace ingot {
namespace {

std::vector<std::string> markers_last(const Path& folder) {
  std::vector<std::string> names = names_in(folder);
  std::ranges::stable_partition(names, std::not_fn(marks_result));
  return names;
}

void move_all(const Path& from, const Path& to) {
  for (const std::string& name : markers_last(from)) move_file(from / name, to / name);
}

/// Keeps a file's contents at `to`, and if it can also where they are.
void link_or_move(const Path& from, const Path& to) {
  std::error_code error;
  std::filesystem::create_hard_link(from, to, error);
  if (error) move_file(from, to);
}

}  // namespace

OutputFolder::OutputFolder(Path folder)
    : folder_(std::move(folder)), work_(folder_ / staging_name) {
  for (Path it = folder_; !it.empty() && !std::filesystem::exists(it); it = it.parent_path()) {
    created_.push_back(it);
  }
  make_folders(folder_);
  if (!lock_.emplace(folder_, File::Mode::read).try_lock()) {
    fail("another process is writing to {}. Wait for it, or choose another folder.",
         folder_.string());
  }
  recover();
  contents_.emplace(folder_);
  // A folder that cannot be written to is then found before any work is done.
  staging();
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!has_broken_swap(folder_)) std::filesystem::remove_all(work_, ignored);
  for (const Path& folder : created_) std::filesystem::remove(folder, ignored);
}

void OutputFolder::refuse_strangers(const std::function<bool(std::string_view)>& unrelated) const {
  FileNames names = contents_->strangers;
  std::erase_if(names, unrelated);
  if (names.empty()) return;
  fail(
      "{} has {}, which is not part of a model, a run or prepared data there, and would be "
      "replaced "
      "or misread. Move it, or choose another folder.",
      folder_.string(), fmt::join(names, " and "));
}

Path OutputFolder::staging() const {
  make_folders(work_ / "new");
  return work_ / "new";
}

void OutputFolder::replace(const FileNames& earlier) const {
  const std::vector<std::string> staged = names_in(staging());
  flush_folder(staging());
  try {
    make_folders(work_ / "old");
    for (const bool markers : {true, false}) {
      for (const std::string& name : earlier) {
        if (marks_result(name) == markers) move_file(folder_ / name, work_ / "old" / name);
      }
    }
    for (const std::string& name : staged) {
      if (is_file(folder_ / name)) link_or_move(folder_ / name, work_ / "old" / name);
    }
    move_file(staging(), work_ / "ready");
    flush_folder(work_);
    place_ready();
  } catch (const Error&) {
    if (is_folder(work_ / "ready")) {
      for (const std::string& name : staged) {
        if (!is_file(work_ / "ready" / name)) move_file(folder_ / name, work_ / "ready" / name);
      }
      move_file(work_ / "ready", work_ / "new");
    }
    put_back();
    throw;
  }
  // While ready/ is there, nothing in old/ would be put back.
  remove_tree(work_ / "old");
  remove_tree(work_);
}

void OutputFolder::place_ready() const {
  move_all(work_ / "ready", folder_);
  flush_folder(folder_);
}

void OutputFolder::put_back() const {
  move_all(work_ / "old", folder_);
  remove_tree(work_ / "old");
}

void OutputFolder::recover() const {
  is_folder(work_ / "ready") ? place_ready() : put_back();
  remove_tree(work_ / "old");
  remove_tree(work_);
}

}  // namespace ingot
