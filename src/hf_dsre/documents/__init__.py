"""From raw documents to sentences with mentions and pairs, and from those and a knowledge base to bags."""
