"""Results for people to read: pages, plots, and files of facts."""
