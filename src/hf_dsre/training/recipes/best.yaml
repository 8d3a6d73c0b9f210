# Ours: `fast`'s head on a pretrained transformer with entity markers.
model: evidence_pooling
encoder: sentence-transformers/all-MiniLM-L6-v2
sentence_encoder: bilstm  # which the transformer replaces
dropout: 0.1
attention_dropout: false
epochs: 3
min_steps: 300
batch_size: 32
max_batch_tokens: 4096
max_bag_size: 4
max_support: 4
na_share: 0.5
optimizer: adamw
learning_rate: 1.0e-3
encoder_learning_rate: 1.0e-4
schedule: linear
weight_decay: 0.01
max_grad_norm: 1
calibrate: true
