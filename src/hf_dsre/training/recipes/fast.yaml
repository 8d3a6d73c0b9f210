# Ours, with no transformer. Chosen on validation data.
model: evidence_pooling
gate_smoothness: 1
min_entity_count: none
epochs: 6
min_steps: 300
batch_size: 64
max_bag_size: 8
max_support: 8
na_share: 0.5
optimizer: adamw
learning_rate: 2.0e-3
schedule: linear
weight_decay: 0.01
sparse_words: true
weight_averaging: 0.995
calibrate: true
