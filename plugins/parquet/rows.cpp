#include <arrow/array/array_base.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include <nlohmann/json.hpp>

#include "formats/parquet_plugin.h"

namespace {

using Json = nlohmann::ordered_json;

// Rows that are decoded at once. More takes more memory.
constexpr int64_t batch_rows = 1024;

template <typename Value>
Value checked(arrow::Result<Value> result) {
  PARQUET_THROW_NOT_OK(result.status());
  return std::move(result).ValueUnsafe();
}

Json to_json(const arrow::Scalar& scalar);

Json to_list(const arrow::Array& items) {
  Json list = Json::array();
  for (int64_t i = 0; i < items.length(); ++i)
    list.push_back(to_json(*checked(items.GetScalar(i))));
  return list;
}

/// A column's structs all have the members of any, so those that are null were never there.
Json to_object(const arrow::StructScalar& scalar) {
  Json object = Json::object();
  for (int i = 0; i < scalar.type->num_fields(); ++i) {
    if (scalar.value[i]->is_valid)
      object[scalar.type->field(i)->name()] = to_json(*scalar.value[i]);
  }
  return object;
}

Json to_json(const arrow::Scalar& scalar) {
  if (!scalar.is_valid) return nullptr;
  const arrow::Type::type type = scalar.type->id();
  if (arrow::is_string(type) || type == arrow::Type::STRING_VIEW)
    return static_cast<const arrow::BaseBinaryScalar&>(scalar).view();
  if (const auto* list = dynamic_cast<const arrow::BaseListScalar*>(&scalar))
    return to_list(*list->value);
  if (const auto* members = dynamic_cast<const arrow::StructScalar*>(&scalar))
    return to_object(*members);
  if (const auto* coded = dynamic_cast<const arrow::DictionaryScalar*>(&scalar))
    return to_json(*checked(coded->GetEncodedValue()));
  if (const auto* extended = dynamic_cast<const arrow::ExtensionScalar*>(&scalar))
    return to_json(*extended->value);
  if (const auto* binary = dynamic_cast<const arrow::BaseBinaryScalar*>(&scalar))
    return {{"bytes", binary->value->size()}};
  std::string text = scalar.ToString();
  if (type != arrow::Type::BOOL && !arrow::is_numeric(type)) return text;
  return Json::accept(text) ? Json::parse(text) : Json();
}

}  // namespace

void ingot_read_parquet(ingot::Bytes file, const ingot::UsePiece& use) {
  const auto bytes =
      std::make_shared<arrow::Buffer>(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  const auto reader = checked(parquet::arrow::OpenFile(
      std::make_shared<arrow::io::BufferReader>(bytes), arrow::default_memory_pool()));
  reader->set_batch_size(batch_rows);
  const auto batches = checked(reader->GetRecordBatchReader());
  while (const auto batch = checked(batches->Next())) {
    std::string lines;
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      Json record = Json::object();
      for (int column = 0; column < batch->num_columns(); ++column)
        record[batch->column_name(column)] =
            to_json(*checked(batch->column(column)->GetScalar(row)));
      lines += record.dump() + "\n";
    }
    if (!use(lines)) return;
  }
}
