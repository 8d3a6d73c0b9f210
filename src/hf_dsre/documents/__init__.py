"""From raw documents and a knowledge base to bags, and from a model to new facts."""
