// The f32 entries of `control`. Checkpoints store them in this order.
static const uint learning_rate = 0;
static const uint loss_scale = 1;
static const uint gradient_norm = 2;
static const uint gradient_factor = 3;
static const uint mean_correction = 4;
static const uint variance_correction = 5;
static const uint steps_at_this_scale = 6;
