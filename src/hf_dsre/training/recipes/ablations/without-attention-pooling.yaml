# Han et al. 2022, Table 2.
base: rhia-eop
attention_pooling: false
published:
  nyt10-570k: {average_precision: 0.534, max_f1: 0.531, p@100: 0.89, p@200: 0.87, p@300: 0.833}
