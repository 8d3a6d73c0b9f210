# Han et al. 2022, Table 1. The word table is left out of weight decay, so that its updates are sparse.
model: rhia_eop
word_size: 50
epochs: 15
patience: 4
batch_size: 160
bag_per_relation: true
optimizer: sgd
learning_rate: 0.1
weight_decay: 1.0e-5
sparse_words: true
published:
  nyt10-570k: {average_precision: 0.56, max_f1: 0.546, p@100: 0.95, p@200: 0.94, p@300: 0.897}
