# Ours: `fast`'s head on a pretrained transformer with entity markers, and a PCNN companion.
model: evidence_pooling
encoder: sentence-transformers/all-MiniLM-L12-v2
sentence_encoder: bilstm  # which the transformer replaces
context: 12
companion_share: 0.4
word_size: 128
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
learning_rate: 1.5e-3
word_learning_rate: 2.0e-3
sparse_words: true
encoder_learning_rate: 1.0e-4
schedule: linear
weight_decay: 0.01
max_grad_norm: 1
calibrate: true
