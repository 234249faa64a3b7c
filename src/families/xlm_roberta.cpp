#include "families/shared/tables.h"

namespace ingot {

Family xlm_roberta_family() {
  Family family =
      post_norm_encoder({"xlm-roberta", "", "XLMRobertaModel", "roberta.", "encoder.layer"}, true);
  family.settings.push_back(score_setting("XLMRobertaForSequenceClassification"));
  family.tensors =
      family.tensors + TensorRules{{"tokens", "roberta.embeddings.word_embeddings"},
                                   {"positions", "roberta.embeddings.position_embeddings"},
                                   {"types", "roberta.embeddings.token_type_embeddings"},
                                   {"input_norm", "roberta.embeddings.LayerNorm"},
                                   {"score_hidden", "classifier.dense"},
                                   {"score_output", "classifier.out_proj"}};
  return family;
}

}  // namespace ingot
