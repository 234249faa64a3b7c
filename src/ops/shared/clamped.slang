// The clamped SwiGLU: `clamped_gate` of one input times `clamped_up` of another.

import functions;

static const uint clamp_limit = 7;
/// With this, x times the sigmoid comes close to GELU.
static const float gate_steepness = 1.702;

float clamped_gate(float x) {
  const float bounded = min(x, float(clamp_limit));
  return bounded * logistic(gate_steepness * bounded);
}

float clamped_gate_slope(float x) {
  const float gate = logistic(gate_steepness * x);
  return x <= float(clamp_limit) ? gate * (1.0 + gate_steepness * x * (1.0 - gate)) : 0.0;
}

float clamped_up(float x) { return clamp(x, -float(clamp_limit), float(clamp_limit)) + 1.0; }
