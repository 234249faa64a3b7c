#include "train/metrics.h"

#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "core/error.h"
#include "formats/folder_contents.h"

namespace ingot {
namespace {

/// Reads the first field of `row` and removes it.
template <typename Number>
bool take_field(std::string_view& row, Number& number) {
  const std::string_view field = row.substr(0, row.find(','));
  row.remove_prefix(std::min(field.size() + 1, row.size()));
  const auto result = std::from_chars(field.data(), field.data() + field.size(), number);
  return result.ec == std::errc() && result.ptr == field.data() + field.size();
}

bool parse_row(std::string_view row, TrainRecord& record) {
  const auto take = [&](auto&... numbers) { return (take_field(row, numbers) && ...); };
  if (!take(record.step, record.train_loss, record.learning_rate, record.gradient_norm,
            record.tokens_per_second, record.skipped_steps)) {
    return false;
  }
  if (row == ",,") return true;
  Evaluation& validation = record.validation.emplace();
  return take(validation.loss, validation.accuracy, validation.tokens) && row.empty();
}

}  // namespace

std::string to_csv(const std::vector<TrainRecord>& records) {
  std::string text = fmt::format(
      "{}tokens_per_second,skipped_steps,val_loss,val_accuracy,val_tokens\n", metrics_start);
  for (const TrainRecord& record : records) {
    text += fmt::format("{},{},{},{},{:.0f},{},", record.step, record.train_loss,
                        static_cast<float>(record.learning_rate),
                        static_cast<float>(record.gradient_norm), record.tokens_per_second,
                        record.skipped_steps);
    const auto& scores = record.validation;
    text +=
        scores ? fmt::format("{},{},{}\n", scores->loss, scores->accuracy, scores->tokens) : ",,\n";
  }
  return text;
}

std::vector<TrainRecord> parse_csv(const std::string& text, const std::string& name) {
  std::vector<TrainRecord> records;
  std::istringstream lines(text);
  std::string line;
  std::getline(lines, line);
  while (std::getline(lines, line)) {
    if (!parse_row(line, records.emplace_back())) {
      fail("{} is damaged: row {} of its metrics cannot be read", name, records.size());
    }
  }
  return records;
}

}  // namespace ingot
