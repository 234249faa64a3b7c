#pragma once

#include "server/answer.h"

namespace ingot::server {

/// OpenAI's /v1/audio/transcriptions and /v1/audio/translations.
Response answer_speech(const Service& service, const Request& request, Worker& worker);

/// As OpenAI's verbose_json, with a language's code.
Json to_json(const Transcript& transcript);

}  // namespace ingot::server
