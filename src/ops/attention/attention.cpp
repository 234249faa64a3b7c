#include "ingot/attention.h"

#include <cmath>

#include "ingot/autograd.h"
#include "ops/attention/flash.h"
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
  flash.window = options.window < flash.key.shape[1] ? options.window : 0;
  if (!examples.defined()) return;
  require_example_positions("attention", examples, Tensor(flash.query));
  flash.example_positions = contiguous(examples).view();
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
  require_same_device("attention", Tensor(query), {options.example_positions, options.key.words});
  if (query.shape[3] == 0) fail("attention: the head size is 0");
  if (flash.dropout_threshold != 0) {
    require_key("attention", options.key.words);
    flash.random_key = options.key.words.view();
  }
  limit_reach(flash, options);
  flash.forward();
  return flash;
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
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

  const Flash flash = run_forward(query.view(), key.view(), value.view(), options,
                                  needs_gradient(query) || needs_gradient(value));
  Tensor output(flash.output);
  record(output, {query, key, value}, [flash](const Tensor& dy) {
    Shape both = flash.key.shape;
    both.insert(both.begin() + 2, 2);
    const View for_query = View::allocate(dy.device(), flash.query.shape, dy.dtype());
    const View for_both = View::allocate(dy.device(), both, dy.dtype());
    flash.backward(as_upstream(dy), for_query, for_both);
    return Gradients{Tensor(for_query), Tensor(for_both.select(2, 0)),
                     Tensor(for_both.select(2, 1))};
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
                                  options, needs_gradient(query_key_value));
  Tensor output(flash.output);
  record(output, {query_key_value}, [flash, shape = packed.shape](const Tensor& dy) {
    const View gradient = View::allocate(dy.device(), shape, dy.dtype());
    flash.backward(as_upstream(dy), gradient.select(2, 0), gradient.slice(2, {1, 3}));
    return Gradients{Tensor(gradient)};
  });
  return output;
}

}  // namespace ingot
