# Yu et al. 2020. The figures are from Han et al. 2022, Table 2.
model: tohre
word_size: 50
epochs: 15
patience: 4
batch_size: 160
bag_per_relation: true
optimizer: sgd
learning_rate: 0.5
weight_decay: 1.0e-5
sparse_words: true
published:
  nyt10-570k: {average_precision: 0.44, max_f1: 0.476, p@100: 0.915, p@200: 0.829, p@300: 0.796}
