# Han, Liu and Sun 2018. The figures are from Christopoulou et al. 2021.
model: joint_nre
word_size: 50
epochs: 15
patience: 4
batch_size: 160
bag_per_relation: true
class_balance: 0.05
optimizer: sgd
learning_rate: 0.5
sparse_words: true
published:
  nyt10: {average_precision: 0.3062, p@100: 0.60, p@200: 0.57, p@300: 0.553}
  nyt10-570k: {average_precision: 0.4015, p@100: 0.758, p@300: 0.68}
