# Han et al. 2022, Table 2.
base: rhia-eop
gating: false
published:
  nyt10-570k: {average_precision: 0.549, max_f1: 0.541, p@100: 0.95, p@200: 0.91, p@300: 0.873}
