"""Knowledge bases: triples, TransE, and the priors that they give to pairs."""
