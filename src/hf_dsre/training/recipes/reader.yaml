# Ours: reads a passage once and scores every pair in it. Chosen on facts that were hidden from the KB.
model: reader
encoder: intfloat/e5-small-v2
encoder_layers: 8  # of 12; the other four cost time, and gained nothing on hidden facts
attention_dropout: false
freeze_token_vectors: true
epochs: 3
min_steps: 1200
validations_per_epoch: 0.5
batch_size: 32
max_bag_size: 4
na_share: 0.5
optimizer: adamw
learning_rate: 2.0e-3
encoder_learning_rate: 8.0e-5
schedule: linear
weight_decay: 0.01
max_grad_norm: 1
weight_averaging: 0.99
calibrate: true
