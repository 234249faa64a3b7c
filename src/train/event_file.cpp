#include "train/event_file.h"

#include <fmt/format.h>

#include <bit>
#include <chrono>

namespace ingot {
namespace {

// The numbers of the fields in event.proto and summary.proto.
constexpr int time_field = 1, step_field = 2, version_field = 3, summary_field = 5, log_field = 7;
constexpr int value_field = 1, tag_field = 1, scalar_field = 2, status_field = 1;
constexpr uint64_t start_status = 1;

template <typename Value>
std::string raw(const Value& value) {
  return std::string(text_of(std::as_bytes(std::span(&value, 1))));
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(int number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + raw(value); }
std::string field(int number, float value) { return varint(number << 3 | 5) + raw(value); }
std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

/// The bytes and their CRC-32C, masked as in a TFRecord.
std::string with_checksum(const std::string& bytes) {
  uint32_t sum = ~0U;
  for (const char byte : bytes) {
    sum ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1) * 0x82F63B78U;
  }
  return bytes + raw(std::rotr(~sum, 15) + 0xA282EAD8U);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Path new_file_in(const Path& folder) {
  make_folders(folder);
  return folder / fmt::format("events.out.tfevents.{:.6f}.ingot", seconds_since_1970());
}

}  // namespace

EventFile::EventFile(const Path& folder, int64_t first_step)
    : file_(new_file_in(folder), File::Mode::append) {
  write(0, field(version_field, std::string("brain.Event:2")));
  write(first_step, field(log_field, field(status_field, start_status)));
}

void EventFile::add(const TrainRecord& record) const {
  std::string values;
  const auto add_value = [&](const std::string& tag, double value) {
    values +=
        field(value_field, field(tag_field, tag) + field(scalar_field, static_cast<float>(value)));
  };
  add_value("train/loss", record.train_loss);
  add_value("train/learning_rate", record.learning_rate);
  add_value("train/gradient_norm", record.gradient_norm);
  add_value("train/tokens_per_second", record.tokens_per_second);
  for (const auto& [name, value] : record.measures) add_value("train/" + name, value);
  if (record.validation) {
    add_value("validation/loss", record.validation->loss);
    add_value("validation/accuracy", record.validation->accuracy);
  }
  write(record.step, field(summary_field, values));
}

void EventFile::write(int64_t step, const std::string& content) const {
  const std::string event = field(time_field, seconds_since_1970()) +
                            field(step_field, static_cast<uint64_t>(step)) + content;
  file_.write(bytes_of(with_checksum(raw(uint64_t{event.size()})) + with_checksum(event)));
}

}  // namespace ingot
