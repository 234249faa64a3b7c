#include "ingot/prepare.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>

#include "core/error.h"
#include "core/terminal.h"
#include "device/cpu/thread_pool.h"
#include "formats/output_folder.h"
#include "os/host.h"
#include "text/utf8.h"
#include "text/words.h"
#include "train/data/corpus.h"
#include "train/data/held_out.h"
#include "train/data/record.h"
#include "train/data/shards.h"

namespace ingot {
namespace {

// Larger parts repeat more of their words, which is faster, and take more memory.
constexpr size_t part_bytes = size_t{512} << 10;
// More keeps threads from waiting for the slowest at the end of a round, and takes more memory.
constexpr size_t parts_per_thread = 4;
// Each short file is a part with a mapping of its own, and the system limits those.
constexpr size_t max_parts_per_round = 4096;
// A vocabulary is learnt from at most about this much. More hardly changes the commonest pairs.
constexpr int64_t sample_bytes = int64_t{64} << 20;

template <typename CanCut>
Corpus::FindCut cut_where(CanCut can_cut) {
  return [can_cut](std::string_view text, size_t offset) {
    while (offset < text.size() && !can_cut(text, offset)) ++offset;
    return std::min(offset, text.size());
  };
}

void require_utf8(const TextPart& part) { ingot::require_utf8(part.text(), part.name, part.begin); }

/// Visits the parts of texts, and what each record says.
void for_each_text(const Corpus& corpus, const Corpus::FindCut& find_cut,
                   const std::function<void(const TextPart&)>& visit) {
  corpus.for_each_part(part_bytes, find_cut, [&](const TextPart& part) {
    if (!part.is_record) return visit(part);
    std::string text;
    try {
      text = plain_text_of(part.text(), corpus.columns());
    } catch (const Error& error) {
      fail("{}: {}", part.name, error.what());
    }
    visit({.name = part.name, .whole = text, .end = text.size()});
  });
}

Tokenizer collect_characters(const Corpus& corpus) {
  std::vector<bool> seen(0x110000);
  std::string characters;
  const auto between_characters = [](std::string_view text, size_t offset) {
    return !is_continuation(text[offset]);
  };
  for_each_text(corpus, cut_where(between_characters), [&](const TextPart& part) {
    for (std::string_view rest = part.text(); !rest.empty();) {
      const Utf8Character character = first_character(rest);
      if (character.kind != Utf8Character::Kind::valid) require_utf8(part);
      if (!seen[character.code_point]) characters += rest.substr(0, character.size_bytes);
      seen[character.code_point] = true;
      rest.remove_prefix(character.size_bytes);
    }
  });
  return Tokenizer::from_characters(characters);
}

Tokenizer learn_from_sample(const Corpus& corpus, int64_t vocabulary_size) {
  const double wanted_share =
      static_cast<double>(sample_bytes) / static_cast<double>(corpus.size_bytes());
  std::vector<std::string> sample;
  double owed_bytes = 0;
  for_each_text(corpus, cut_where(white_space_begins), [&](const TextPart& part) {
    const auto size_bytes = static_cast<double>(part.text().size());
    if (owed_bytes >= 0) {
      require_utf8(part);
      sample.emplace_back(part.text());
      owed_bytes -= size_bytes;
    }
    owed_bytes += wanted_share * size_bytes;
  });
  return Tokenizer::learn(std::vector<std::string_view>(sample.begin(), sample.end()),
                          vocabulary_size);
}

Tokenizer choose_tokenizer(const Corpus& corpus, const PrepareOptions& options) {
  if (options.tokenizer) return *options.tokenizer;
  return options.vocabulary_size > 0 ? learn_from_sample(corpus, options.vocabulary_size)
                                     : collect_characters(corpus);
}

std::optional<int32_t> separator_id(const Tokenizer& tokenizer, const std::string& separator) {
  if (separator.empty()) return std::nullopt;
  for (int32_t id = 0; id < tokenizer.vocabulary_size(); ++id) {
    if (tokenizer.token_bytes(id) == separator) return id;
  }
  fail("the separator {:?} is not a token of the tokenizer", separator);
}

void require_free(const OutputFolder& folder, bool overwrite) {
  const std::string name = folder.path().string();
  const FolderContents& held = folder.contents();
  if (!held.model.empty() || !held.adapter.empty()) {
    fail("{} holds {}, which would lose its tokenizer. Choose another --out.", name,
         held.model.empty() ? "an adapter" : "a model");
  }
  folder.refuse_strangers(is_name_in_run);
  if (overwrite || held.tokens.empty()) return;
  fail("{} already holds prepared data. Choose another --out, or replace it with --overwrite.",
       name);
}

/// Encodes parts on all threads, a round of them at a time, and writes their ids in order.
class Encoder {
 public:
  Encoder(const Tokenizer& tokenizer, const PrepareOptions& options, ShardWriter& writer)
      : format_{tokenizer, options.chat_template, tokenizer.eos_id(), options.parse_special,
                options.columns},
        separator_(separator_id(tokenizer, options.separator)),
        writer_(writer),
        threads_(options.threads > 0 ? options.threads : os::core_count()) {}

  void add(const TextPart& part) {
    round_.push_back({part});
    round_bytes_ += part.text().size();
    const size_t full_bytes = threads_.thread_count() * parts_per_thread * part_bytes;
    if (round_bytes_ >= full_bytes || round_.size() == max_parts_per_round) finish_round();
  }

  void finish_round() {
    threads_.for_each(round_.size(), 1, [&](size_t index, Scratch&) { encode(round_[index]); });
    for (const Task& task : round_) {
      if (task.failure) explain(task);
      writer_.append(task.ids);
      notes_.add(task.notes, task.part.name);
    }
    round_.clear();
    round_bytes_ = 0;
  }

  void print_notes() const { notes_.print(); }

 private:
  struct Task {
    TextPart part;
    std::vector<int32_t> ids;
    std::vector<std::string> notes;
    std::exception_ptr failure;
  };

  void encode_record(Task& task) const {
    auto [example, notes] = read_example(task.part.text(), format_);
    task.notes = std::move(notes);
    if (!example) return;
    if (std::find(example->is_scored.begin() + 1, example->is_scored.end(), false) !=
        example->is_scored.end()) {
      task.notes.emplace_back(
          "have a prompt, which token files do not mark, so it will be learnt too. To learn only "
          "the "
          "replies, give `train` the examples themselves");
    }
    task.ids = std::move(example->ids);
    if (separator_ && task.ids.back() != *separator_) task.ids.push_back(*separator_);
  }

  void encode(Task& task) const {
    try {
      if (task.part.is_record) return encode_record(task);
      task.ids = format_.tokenizer.encode_part(task.part.whole, task.part.begin, task.part.end);
      if (separator_ && task.part.ends_file()) task.ids.push_back(*separator_);
    } catch (...) {
      task.failure = std::current_exception();
    }
  }

  static void explain(const Task& task) {
    require_utf8(task.part);
    try {
      std::rethrow_exception(task.failure);
    } catch (const Error& error) {
      fail("{}: {}", task.part.name, error.what());
    }
  }

  ExampleFormat format_;
  RecordNotes notes_;
  std::optional<int32_t> separator_;
  ShardWriter& writer_;
  ThreadPool threads_;
  std::vector<Task> round_;
  size_t round_bytes_ = 0;
};

int64_t validation_count(int64_t token_count, int64_t wanted) {
  const int64_t count = wanted > 0 ? std::max<int64_t>(wanted, 2)
                                   : std::min(tenth_of(token_count), max_held_out_of_files);
  if (token_count - count < 2) {
    fail("the texts have {} tokens, which leaves none to train on after {} for validation",
         token_count, count);
  }
  return count;
}

}  // namespace

PrepareResult prepare(const std::vector<Path>& sources, const Path& folder,
                      const PrepareOptions& options) {
  const OutputFolder output(folder);
  require_free(output, options.overwrite);
  const Corpus corpus(sources, folder, options.columns);
  if (corpus.size_bytes() == 0) fail("there is no text to prepare: the files are empty");
  const Tokenizer tokenizer = choose_tokenizer(corpus, options);

  ShardWriter writer(output.staging(), tokenizer, options.shard_tokens);
  Encoder encoder(tokenizer, options, writer);
  int64_t done_bytes = 0;
  corpus.for_each_part(part_bytes, std::bind_front(&Tokenizer::next_cut, tokenizer),
                       [&](const TextPart& part) {
                         encoder.add(part);
                         done_bytes += std::ssize(part.text());
                         if (options.on_progress) {
                           options.on_progress(done_bytes, corpus.size_bytes());
                         }
                       });
  encoder.finish_round();
  encoder.print_notes();

  const int64_t held_out = validation_count(writer.token_count(), options.validation_tokens);
  writer.finish(held_out);
  FileNames earlier = output.contents().tokens;
  earlier.insert(output.contents().tokenizer.begin(), output.contents().tokenizer.end());
  output.replace(earlier);
  return {.file_count = corpus.file_count(),
          .text_bytes = corpus.size_bytes(),
          .token_count = writer.token_count(),
          .validation_tokens = held_out,
          .shard_count = writer.shard_count(),
          .vocabulary_size = tokenizer.vocabulary_size()};
}

}  // namespace ingot
