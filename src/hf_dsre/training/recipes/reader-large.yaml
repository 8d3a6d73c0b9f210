# Ours: `reader` on an encoder that is six times the size.
base: reader
encoder: google-bert/bert-base-cased
encoder_learning_rate: 5.0e-5
