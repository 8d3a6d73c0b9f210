# Christopoulou et al. 2021, without the VAE.
model: vae_kb
prior: none
word_size: 50
mask_digits: true
max_vocabulary: 40000
train_length: 51  # the start token and 50 words
epochs: 30
patience: 5
batch_size: 128
max_bag_size: 500
optimizer: amsgrad
learning_rate: 1.0e-3
weight_decay: 1.0e-6
max_grad_norm: 10
corpora:
  nyt10-570k: {classification_weight: 0.9}
  wikidistant:
    classification_weight: 0.9
    relation_size: 128
    max_vocabulary: 50000
    train_length: 31
    max_distance: 30
    dropout: 0.1
    max_grad_norm: 5
published:
  nyt10: {average_precision: 0.3494, p@100: 0.74, p@200: 0.675, p@300: 0.67}
  nyt10-570k: {average_precision: 0.4359, p@100: 0.84, p@200: 0.77, p@300: 0.753}
  wikidistant: {average_precision: 0.2854, p@100: 0.94, p@200: 0.93, p@300: 0.883}
