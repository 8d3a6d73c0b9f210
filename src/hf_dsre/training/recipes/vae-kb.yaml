# Christopoulou et al. 2021, with priors from TransE.
base: vae-baseline
prior: kb
published:
  nyt10: {average_precision: 0.4289, p@100: 0.83, p@200: 0.755, p@300: 0.73}
  nyt10-570k: {average_precision: 0.4552, p@100: 0.81, p@200: 0.775, p@300: 0.736}
  wikidistant: {average_precision: 0.2954, p@100: 0.92, p@200: 0.89, p@300: 0.90}
