#pragma once

#include <string>

#include "ingot/autograd.h"
#include "ingot/objective.h"

// What objectives do with a second model, which is not trained.

namespace ingot {

/// By which a checkpoint knows its weights.
std::string hash_of_frozen(const Model& model);

/// Throws unless `other`, whose `role` names it, can read what `model` does.
void require_beside(const Model& model, const Model& other, const char* role);

/// Its products are as narrow as those of `beside`, so that equal weights give equal results.
inline Tensor frozen_log_probabilities(const Model& model, const Fields& fields,
                                       const ForwardOptions& beside = {}, float temperature = 1) {
  const NoGrad no_grad;
  return log_probabilities(model, fields, {.fp8_products = beside.fp8_products}, temperature);
}

}  // namespace ingot
