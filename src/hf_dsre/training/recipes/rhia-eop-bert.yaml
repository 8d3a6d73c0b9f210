# Han et al. 2022: BERT in place of the entity-aware embedding. The paper gives no settings for it, so these are ours.
base: rhia-eop
encoder: google-bert/bert-base-uncased
markers: true  # the paper names none, but without them a pair and its reverse get the same scores
max_bag_size: 32
epochs: 3
batch_size: 64
# Under SGD at the paper's 0.1, the head overshoots: its loss swings near 100, and that is what the encoder learns from.
optimizer: adamw
learning_rate: 5.0e-4
encoder_learning_rate: 2.0e-5
schedule: linear
weight_decay: 0.01
max_grad_norm: 1
published:
  nyt10-570k: {average_precision: 0.593, max_f1: 0.584, p@100: 0.915, p@200: 0.91, p@300: 0.881}
