"""What every layer stands on: compilation, threads, progress, validation and memory."""
