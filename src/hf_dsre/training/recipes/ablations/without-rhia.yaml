# Han et al. 2022, Table 2.
base: rhia-eop
cell: cora
published:
  nyt10-570k: {average_precision: 0.545, max_f1: 0.529, p@100: 0.96, p@200: 0.93, p@300: 0.883}
