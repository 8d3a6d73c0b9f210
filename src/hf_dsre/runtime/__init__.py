"""What concerns the running process: errors, messages, progress, other processes, signals and memory."""
