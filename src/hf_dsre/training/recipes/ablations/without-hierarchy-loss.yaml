# Han et al. 2022, Table 2.
base: rhia-eop
hierarchy_loss_weight: 0
published:
  nyt10-570k: {average_precision: 0.451, max_f1: 0.481, p@100: 0.815, p@200: 0.81, p@300: 0.76}
