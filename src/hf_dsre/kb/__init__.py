"""Knowledge bases: triples and types, the context of a pair, and TransE with the priors that it gives."""
