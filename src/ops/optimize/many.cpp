#include "ops/optimize/many.h"

#include "core/runtime.h"
#include "ops/shared/launch.h"

namespace ingot::optimize {
namespace {

using kernels::TensorTable;

void launch_table(const Kernel& kernel, std::span<const TableEntry> entries,
                  const std::vector<Argument>& others) {
  TensorTable table{.count = u32(std::ssize(entries))};
  const size_t array_count = entries.front().arrays.size();
  Launch launch{.name = kernel.entry_point};
  for (size_t i = 0; i < entries.size(); ++i) {
    table.sizes[i] = u32(entries[i].arrays[0].element_count());
    launch.group_count += divide_up(table.sizes[i], TensorTable::chunk_length);
    table.group_ends[i] = u32(launch.group_count);
    table.settings[i] = entries[i].setting;
    for (const View& array : entries[i].arrays) {
      launch.arguments.push_back(to_argument(kernels::Output(array)));
    }
  }
  launch.arguments.insert(launch.arguments.end(), others.begin(), others.end());

  // The tensors of a capture get their addresses only once it is over.
  launch.call = [=, &kernel](Backend& backend) {
    TensorTable filled = table;
    for (size_t i = 0; i < table.count * array_count; ++i) {
      const Binding& binding = launch.arguments[i].binding;
      auto* bytes = static_cast<std::byte*>(binding.buffer().address()) + binding.offset_bytes;
      filled.arrays[i / array_count][i % array_count] = reinterpret_cast<float*>(bytes);
    }
    Launch direct{
        .arguments = {to_argument(filled)}, .kernel = &kernel, .group_count = launch.group_count};
    direct.arguments.insert(direct.arguments.end(), others.begin(), others.end());
    backend.launch(direct);
  };
  entries.front().arrays[0].device.runtime().submit(std::move(launch));
}

}  // namespace

bool suits_table(std::span<const View> arrays) {
  const int64_t size = arrays[0].element_count();
  return arrays[0].device.info().cuda_capability >= 80 && size > 0 && size % 4 == 0 &&
         size <= INT32_MAX && std::ranges::all_of(arrays, [](const View& array) {
           return array.dtype == DType::f32 && array.offset % 4 == 0;
         });
}

void launch_tables(const Kernel& kernel, std::span<const TableEntry> entries,
                   const std::vector<Argument>& others) {
  while (!entries.empty()) {
    const size_t count = std::min<size_t>(entries.size(), TensorTable::capacity);
    launch_table(kernel, entries.first(count), others);
    entries = entries.subspan(count);
  }
}

}  // namespace ingot::optimize
