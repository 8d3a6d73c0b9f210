# Han et al. 2022, Table 2.
base: hnre
entity_aware: true
hierarchy_loss_weight: 1
published:
  nyt10-570k: {average_precision: 0.52, max_f1: 0.525, p@100: 0.901, p@200: 0.87, p@300: 0.857}
