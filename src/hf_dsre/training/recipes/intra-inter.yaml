# Ye and Ling 2019. The figures are from Christopoulou et al. 2021.
model: intra_inter
word_size: 50
epochs: 15
patience: 4
batch_size: 50
bag_per_relation: true
optimizer: sgd
learning_rate: 0.1
max_grad_norm: 5
sparse_words: true
published:
  nyt10: {average_precision: 0.3441, p@100: 0.82, p@200: 0.74, p@300: 0.69}
  nyt10-570k: {average_precision: 0.422, p@100: 0.918, p@200: 0.84, p@300: 0.787}
