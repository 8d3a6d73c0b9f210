# Li et al. 2020, with RHIA-EOP's settings. The figures are from Han et al. 2022, Table 2.
base: rhia-eop
cell: cora
order_loss_weight: 0
published:
  nyt10-570k: {average_precision: 0.53, max_f1: 0.525, p@100: 0.93, p@200: 0.91, p@300: 0.88}
