#pragma once

#include <functional>

#include "server/service.h"

// Reads prompts, and refuses one that is too long before much is spent on it.

namespace ingot::server {

/// A text, a list of ids, or a list of up to `most` of either. These are its single ones.
std::vector<JsonValue> inputs_of(const JsonValue& value, size_t most);
std::vector<int32_t> read_input(const Service& service, const JsonValue& input);

/// By the size of the texts among a conversation's messages, in any protocol's form.
void require_fitting_size(const Service& service, const JsonValue& messages);

/// `encode` takes the number of tokens at which it may give up, and returns how many there are.
void require_fitting(const Service& service, const std::function<size_t(int64_t)>& encode);

}  // namespace ingot::server
