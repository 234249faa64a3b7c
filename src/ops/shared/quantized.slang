// GGUF's block formats, named as the host's DType names them. Each file here has its twin, with the
// layouts, in core/.

__exported import block_format;

// An `Input` of blocks is one of words whose offset counts bytes.
#define STORED_AS_WORDS                                        \
  typealias Stored = uint;                                     \
  static const uint size_bytes = 1;                            \
  static float widen(uint stored) { return asfloat(stored); }  \
  static uint narrow(float value) { return asuint(value); }

#include "even_blocks.slang"
#include "grid_blocks.slang"
#include "level_blocks.slang"
