"""Files: finding them, telling what they are, reading them as text or tables, and writing them whole."""
