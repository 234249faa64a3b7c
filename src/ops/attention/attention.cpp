#include "ingot/attention.h"

#include <cmath>
#include <numbers>

#include "ingot/autograd.h"
#include "ops/attention/flash.h"
#include "ops/attention/sinks.h"
#include "ops/pointwise/pointwise.h"
#include "ops/recompute/recompute.h"
#include "ops/shared/checks.h"
#include "ops/shared/random_bits.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

View with_contiguous_heads(const View& x) {
  const bool suits = x.strides[3] == 1 && (x.shape[2] == 1 || x.strides[2] == x.shape[3]);
  return suits ? x : contiguous(Tensor(x)).view();
}

/// Contiguous and starting on a whole pack, as the tensor-core kernels assume.
View as_upstream(const Tensor& dy) {
  if (dy.is_contiguous() && dy.view().offset % pack_size == 0) return dy.view();
  const Tensor copy = Tensor::empty(dy.device(), dy.shape(), dy.dtype());
  copy_into(copy, dy);
  return copy.view();
}

void limit_reach(Flash& flash, const AttentionOptions& options) {
  const Tensor& examples = options.example_positions;
  if (options.window < 0) fail("attention: the window is {}", options.window);
  if (!options.causal && (options.window > 0 || examples.defined())) {
    fail("attention: a window and packed examples need a causal mask");
  }
  if (options.lookahead < 0) fail("attention: the lookahead is {}", options.lookahead);
  if (!options.causal && (options.lookahead > 0 || options.reach.defined()))
    fail("attention: a lookahead and a reach need a causal mask");
  flash.lookahead = std::min(options.lookahead, flash.query.shape[1]);
  flash.window = options.window < flash.key.shape[1] ? options.window : 0;
  if (examples.defined()) {
    require_example_positions("attention", examples, Tensor(flash.query));
    flash.reach = contiguous(examples).view().reshape({examples.size(0), examples.size(1), 1});
  }
  if (!options.reach.defined()) return;
  const Shape wanted{flash.query.shape[0], flash.query.shape[1], 2};
  if (options.reach.shape() != wanted || options.reach.dtype() != DType::i32) {
    fail("attention: the reach should be i32 {}, not {} {}", to_string(wanted),
         to_string(options.reach.dtype()), to_string(options.reach.shape()));
  }
  flash.reach = contiguous(options.reach).view();
}

Flash run_forward(const View& query, const View& key, const View& value,
                  const AttentionOptions& options, bool is_trained) {
  Flash flash{.query = with_contiguous_heads(query),
              .key = with_contiguous_heads(key),
              .value = with_contiguous_heads(value),
              .scale = options.scale != 0 ? options.scale
                                          : 1 / std::sqrt(static_cast<float>(query.shape[3])),
              .causal = options.causal,
              .is_trained = is_trained,
              .dropout_threshold = dropout_threshold("attention", options.dropout),
              .dropout_stream = options.key.stream};
  require_same_device("attention", Tensor(query),
                      {options.example_positions, options.reach, options.key.words});
  if (query.shape[3] == 0) fail("attention: the head size is 0");
  if (flash.dropout_threshold != 0) {
    require_key("attention", options.key.words);
    flash.random_key = options.key.words.view();
  }
  limit_reach(flash, options);
  flash.forward();
  keep_costly(flash.output, flash.log_sums);
  return flash;
}

/// Sinks only add to each softmax's denominator. Once the output and the logarithm of that include
/// them, the usual backward pass is right. Returns their probabilities, `[batch, time, heads]`.
Tensor add_sinks(Flash& flash, const Tensor& sinks) {
  const NoGrad no_grad;
  const Tensor log_sums(flash.log_sums);
  const Tensor leads = sinks - log_sums * std::numbers::ln2_v<float>;
  Shape by_head = leads.shape();
  by_head.push_back(1);
  const Tensor kept = reshape(pointwise(Function::sigmoid, -leads), by_head);
  flash.output = cast(Tensor(flash.output) * kept, flash.output.dtype).view();
  flash.log_sums =
      (log_sums + pointwise(Function::softplus, leads) * std::numbers::log2e_v<float>).view();
  return pointwise(Function::sigmoid, leads);
}

Tensor sink_gradient(const Tensor& probabilities, const Tensor& output, const Tensor& dy) {
  const Tensor terms = probabilities * sum(cast(output, DType::f32) * dy, 3);
  return -sum(reshape(terms, {-1, terms.size(2)}), 0);
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  return attention_with_sinks(query, key, value, {}, options);
}

Tensor attention_with_sinks(const Tensor& query, const Tensor& key, const Tensor& value,
                            const Tensor& sinks, const AttentionOptions& options) {
  require_floating("attention", query);
  require_same_device("attention", query, {key, value});
  if (query.rank() != 4 || key.rank() != 4 || value.shape() != key.shape() ||
      key.size(0) != query.size(0) || key.size(3) != query.size(3) || key.size(2) == 0 ||
      query.size(2) % key.size(2) != 0) {
    fail(
        "attention: expected [batch, time, heads, head size] where the query has any time, and a "
        "multiple of the others' heads, got {}, {} and {}",
        to_string(query.shape()), to_string(key.shape()), to_string(value.shape()));
  }
  if (key.dtype() != query.dtype() || value.dtype() != query.dtype()) {
    fail("attention: types differ: {}, {} and {}", to_string(query.dtype()), to_string(key.dtype()),
         to_string(value.dtype()));
  }

  require_vector("attention", "sinks", sinks, query, query.size(2));

  // cuDNN keeps its sums in a form of its own.
  Flash flash = run_forward(
      query.view(), key.view(), value.view(), options,
      !sinks.defined() && (is_in_stage() || needs_gradient(query) || needs_gradient(value)));
  const Tensor sunk = sinks.defined() ? add_sinks(flash, sinks) : Tensor();
  Tensor output(flash.output);
  record(output, {query, key, value, sinks}, [flash, sunk](const Tensor& dy) {
    Shape both = flash.key.shape;
    both.insert(both.begin() + 2, 2);
    const View for_query = View::allocate(dy.device(), flash.query.shape, dy.dtype());
    const View for_both = View::allocate(dy.device(), both, dy.dtype());
    flash.backward(as_upstream(dy), for_query, for_both);
    return Gradients{Tensor(for_query), Tensor(for_both.select(2, 0)),
                     Tensor(for_both.select(2, 1)),
                     sunk.defined() ? sink_gradient(sunk, Tensor(flash.output), dy) : Tensor()};
  });
  return output;
}

Tensor packed_attention(const Tensor& query_key_value, const AttentionOptions& options) {
  require_floating("packed_attention", query_key_value);
  const View& packed = query_key_value.view();
  if (packed.rank() != 5 || packed.shape[2] != 3) {
    fail("packed_attention: expected [batch, time, 3, heads, head size], got {}",
         to_string(packed.shape));
  }

  const Flash flash = run_forward(packed.select(2, 0), packed.select(2, 1), packed.select(2, 2),
                                  options, is_in_stage() || needs_gradient(query_key_value));
  Tensor output(flash.output);
  record(output, {query_key_value}, [flash, shape = packed.shape](const Tensor& dy) {
    const View gradient = View::allocate(dy.device(), shape, dy.dtype());
    flash.backward(as_upstream(dy), gradient.select(2, 0), gradient.slice(2, {1, 3}));
    return Gradients{Tensor(gradient)};
  });
  return output;
}

}  // namespace ingot
