#pragma once

// The whole public API.

#include "ingot/autograd.h"
#include "ingot/data.h"
#include "ingot/device.h"
#include "ingot/dtype.h"
#include "ingot/error.h"
#include "ingot/evaluate.h"
#include "ingot/generate.h"
#include "ingot/graph.h"
#include "ingot/model.h"
#include "ingot/model_source.h"
#include "ingot/nn.h"
#include "ingot/ops.h"
#include "ingot/optimizer.h"
#include "ingot/random.h"
#include "ingot/schedule.h"
#include "ingot/shape.h"
#include "ingot/tensor.h"
#include "ingot/tokenizer.h"
#include "ingot/train.h"
#include "ingot/training_step.h"
