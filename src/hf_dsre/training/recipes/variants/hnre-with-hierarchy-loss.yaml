# Han et al. 2022, Table 2.
base: hnre
hierarchy_loss_weight: 1
published:
  nyt10-570k: {average_precision: 0.49, max_f1: 0.485, p@100: 0.85, p@200: 0.825, p@300: 0.793}
