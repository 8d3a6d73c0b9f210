# Han et al. 2022, Table 2.
base: rhia-eop
order_loss_weight: 0
published:
  nyt10-570k: {average_precision: 0.546, max_f1: 0.531, p@100: 0.93, p@200: 0.89, p@300: 0.883}
