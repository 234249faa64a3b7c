#include "families/shared/tables.h"

namespace ingot {

Family bert_family() {
  Family family = post_norm_encoder({"bert", "", "BertModel", "bert.", "encoder.layer"}, false);
  family.settings.push_back(score_setting("BertForSequenceClassification"));
  family.tensors =
      family.tensors + TensorRules{{"tokens", "bert.embeddings.word_embeddings"},
                                   {"positions", "bert.embeddings.position_embeddings"},
                                   {"types", "bert.embeddings.token_type_embeddings"},
                                   {"input_norm", "bert.embeddings.LayerNorm"},
                                   {"score_hidden", "bert.pooler.dense"},
                                   {"score_output", "classifier"}};
  return family;
}

}  // namespace ingot
