#include "train/metrics.h"

#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "core/error.h"
#include "formats/folder_contents.h"

namespace ingot {
namespace {

/// Removes the first field of `row`.
std::string_view take_text(std::string_view& row) {
  const std::string_view field = row.substr(0, row.find(','));
  row.remove_prefix(std::min(field.size() + 1, row.size()));
  return field;
}

template <typename Number>
bool take_field(std::string_view& row, Number& number) {
  const std::string_view field = take_text(row);
  const auto result = std::from_chars(field.data(), field.data() + field.size(), number);
  return result.ec == std::errc() && result.ptr == field.data() + field.size();
}

constexpr std::string_view last_columns =
    "tokens_per_second,skipped_steps,val_loss,val_accuracy,val_tokens";

bool parse_row(std::string_view row, std::string_view names, TrainRecord& record) {
  const auto take = [&](auto&... numbers) { return (take_field(row, numbers) && ...); };
  if (!take(record.step, record.train_loss, record.learning_rate, record.gradient_norm,
            record.tokens_per_second, record.skipped_steps)) {
    return false;
  }
  if (row.starts_with(",,")) {
    row.remove_prefix(std::min<size_t>(3, row.size()));
  } else if (Evaluation& it = record.validation.emplace(); !take(it.loss, it.accuracy, it.tokens)) {
    return false;
  }
  while (!names.empty()) {
    if (!take(record.measures[std::string(take_text(names))])) return false;
  }
  return row.empty();
}

}  // namespace

std::string to_csv(const std::vector<TrainRecord>& records) {
  std::string text = fmt::format("{}{}", metrics_start, last_columns);
  if (!records.empty()) {
    for (const auto& [name, value] : records.front().measures) text += "," + name;
  }
  for (const TrainRecord& record : records) {
    text += fmt::format("\n{},{},{},{},{:.0f},{},", record.step, record.train_loss,
                        static_cast<float>(record.learning_rate),
                        static_cast<float>(record.gradient_norm), record.tokens_per_second,
                        record.skipped_steps);
    const auto& scores = record.validation;
    text += scores ? fmt::format("{},{},{}", scores->loss, scores->accuracy, scores->tokens) : ",,";
    for (const auto& [name, value] : record.measures) text += fmt::format(",{}", value);
  }
  return text + "\n";
}

std::vector<TrainRecord> parse_csv(const std::string& text, const std::string& name) {
  std::vector<TrainRecord> records;
  std::istringstream lines(text);
  std::string measure_names;
  std::getline(lines, measure_names);
  measure_names.erase(0, metrics_start.size() + last_columns.size() + 1);
  for (std::string line; std::getline(lines, line);) {
    if (!parse_row(line, measure_names, records.emplace_back())) {
      fail("{} is damaged: row {} of its metrics cannot be read", name, records.size());
    }
  }
  return records;
}

}  // namespace ingot
