#pragma once

#include <nlohmann/json.hpp>

#include "server/api_error.h"
#include "server/http.h"
#include "server/job.h"

// Writes responses in OpenAI's formats.

namespace ingot::server {

using Json = nlohmann::ordered_json;

Response json_response(const Json& json);
Response error_response(const ApiError& error);

/// A stream returns at once, and is written later. Both `service` and `worker` outlive it.
Response answer_job(const Service& service, Job job, Worker& worker,
                    const std::function<bool()>& is_abandoned);

Response answer_embeddings(const Service& service, const EmbeddingJob& job, const Model& model,
                           Worker& worker, const std::function<bool()>& is_abandoned);

}  // namespace ingot::server
