# Han et al. 2022: BERT in place of the entity-aware embedding. The paper gives no rate or bag limit for it; those are ours.
base: rhia-eop
encoder: google-bert/bert-base-uncased
markers: false
encoder_learning_rate: 2.0e-5
max_bag_size: 32
published:
  nyt10-570k: {average_precision: 0.593, max_f1: 0.584, p@100: 0.915, p@200: 0.91, p@300: 0.881}
