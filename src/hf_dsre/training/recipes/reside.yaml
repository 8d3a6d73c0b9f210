# Vashishth et al. 2018. The figures are from Christopoulou et al. 2021. The word table is left out of weight decay.
model: reside
word_size: 50
epochs: 15
patience: 4
batch_size: 32
max_bag_size: 500
optimizer: adam
learning_rate: 1.0e-3
weight_decay: 1.0e-3
sparse_words: true
published:
  nyt10: {average_precision: 0.358, p@100: 0.80, p@200: 0.69, p@300: 0.653}
  nyt10-570k: {average_precision: 0.416, p@100: 0.84, p@200: 0.785, p@300: 0.756}
