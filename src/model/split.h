#pragma once

#include "ingot/model.h"
#include "model/stored_parameter.h"
#include "ops/collective/packet.h"

// A model whose layers several processes divide.

namespace ingot {

/// This process's share of a tensor that is all in the host's memory.
HostTensor share_of(const HostTensor& whole, const Split& split);

/// Throws if the share would cut through the blocks of that type.
void check_blocks(const ParameterInfo& info, DType dtype);

/// A share straight from a file, into a tensor of the shape that is held. `written` is called
/// after each piece of about `piece_elements`.
void write_share(const StoredParameter& parameter, const ParameterInfo& info, const Tensor& tensor,
                 int64_t piece_elements, const std::function<void()>& written);

/// Tells the other processes of a pass over whole sequences: now, or in each replay of the graph
/// that is being captured.
void tell_of_pass(const std::shared_ptr<Peers>& peers, const Tensor& ids,
                  const ForwardOptions& options);
/// Makes that pass, from its packet.
void follow_pass(const Model& model, Packet& packet);

}  // namespace ingot
