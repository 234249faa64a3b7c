#pragma once

#include "formats/packed_file.h"

/// What plugins/parquet exports. It gives each row of a file as a line of JSON, and throws the
/// library's own exceptions.
extern "C" void ingot_read_parquet(ingot::Bytes file, const ingot::UsePiece& use);
