"""Model folders: saving, cards, pushing, and converting the authors' checkpoint."""
