// How many of the new facts are right, from verdicts on a random sample.

const Z = 1.96; // for an interval of 95%

// Wilson's, which holds for small samples and for shares near 0 or 1.
function interval(right, judged) {
  const centre = (right + Z ** 2 / 2) / (judged + Z ** 2);
  const margin = (Z * Math.sqrt((right * (judged - right)) / judged + Z ** 2 / 4)) / (judged + Z ** 2);
  return [Math.max(0, centre - margin), Math.min(1, centre + margin)];
}

// The sample ends at the first fact without a verdict. What was judged past it, the curator chose, and not chance.
function estimate(shuffled, decisions, least) {
  const facts = shuffled.filter((fact) => fact.shownScore >= least);
  const end = facts.findIndex((fact) => !decisions.of(fact));
  const sample = end < 0 ? facts : facts.slice(0, end);
  const right = sample.filter((fact) => decisions.of(fact) === "right").length;
  const precision = right / sample.length;
  return {
    facts: facts.length,
    judged: sample.length,
    precision,
    interval: end < 0 ? [precision, precision] : interval(right, sample.length),
  };
}
