# Rathore et al. 2022. The batch, bag and rate settings are ours.
model: pare
encoder: google-bert/bert-base-uncased
epochs: 4
patience: 2
batch_size: 32
max_bag_size: 12
optimizer: adamw
learning_rate: 1.0e-3
encoder_learning_rate: 2.0e-5
schedule: linear
weight_decay: 1.0e-5
