#pragma once

#include <string>
#include <vector>

#include "ingot/train.h"

namespace ingot {

/// Losses are written with enough digits to be read back exactly.
std::string to_csv(const std::vector<TrainRecord>& records);

/// The inverse of `to_csv`. `name` is for errors.
std::vector<TrainRecord> parse_csv(const std::string& text, const std::string& name);

/// An SVG image of the training and validation losses by step, and below them each measure.
std::string plot_losses(const std::vector<TrainRecord>& records);

}  // namespace ingot
