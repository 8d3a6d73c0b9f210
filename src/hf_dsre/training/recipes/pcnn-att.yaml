# Lin et al. 2016, with RHIA-EOP's settings. The figures are from Han et al. 2022 (570K) and Christopoulou et al. 2021.
base: rhia-eop
model: selective_attention
published:
  nyt10-570k: {average_precision: 0.39, max_f1: 0.437, p@100: 0.78, p@200: 0.725, p@300: 0.71}
  nyt10: {average_precision: 0.3266, p@100: 0.71, p@200: 0.675, p@300: 0.626}
  wikidistant: {average_precision: 0.222}
