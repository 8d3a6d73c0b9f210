# Alt et al. 2019, on GPT-2. The figures are from Christopoulou et al. 2021. The bag limit is ours.
model: distre
encoder: openai-community/gpt2
epochs: 3
batch_size: 16
max_bag_size: 32
bag_per_relation: true
optimizer: adamw
learning_rate: 6.25e-5
encoder_learning_rate: 6.25e-5
schedule: linear
weight_decay: 0.01
max_grad_norm: 1
published:
  nyt10: {average_precision: 0.422, p@100: 0.68, p@200: 0.67, p@300: 0.653}
