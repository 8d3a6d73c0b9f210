# Han et al. 2018, with RHIA-EOP's settings. The figures are from Han et al. 2022, Table 2.
base: pcnn-att
num_levels: 3
# The authors start from a trained model. From a random start, the classifier learns to read the gold queries.
first_stage_epochs: 10
epochs: 20
published:
  nyt10-570k: {average_precision: 0.42, max_f1: 0.455, p@100: 0.82, p@200: 0.805, p@300: 0.76}
