#pragma once

#include "train/data/record_fields.h"

namespace ingot {

/// The pictures and sounds of a conversation, in order. The messages are left with parts that only
/// say "image" or "audio". A percept reads its file again whenever its rows are made.
std::vector<Percept> take_media(RecordFields::Json& messages, RecordFields& record,
                                const ExampleFormat& format);

}  // namespace ingot
