# Christopoulou et al. 2021, with the standard normal prior.
base: vae-baseline
prior: normal
published:
  nyt10: {average_precision: 0.3859, p@100: 0.74, p@200: 0.745, p@300: 0.716}
  nyt10-570k: {average_precision: 0.4464, p@100: 0.80, p@200: 0.76, p@300: 0.756}
  wikidistant: {average_precision: 0.3059, p@100: 0.96, p@200: 0.935, p@300: 0.893}
