# Han et al. 2022, Table 2.
base: rhia-eop
relation_attention: false
published:
  nyt10-570k: {average_precision: 0.548, max_f1: 0.539, p@100: 0.93, p@200: 0.925, p@300: 0.89}
