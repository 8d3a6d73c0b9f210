# Han et al. 2022, Table 2.
base: hnre
entity_aware: true
published:
  nyt10-570k: {average_precision: 0.47, max_f1: 0.467, p@100: 0.847, p@200: 0.831, p@300: 0.773}
