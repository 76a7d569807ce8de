"""Every public computation beside its fastest peer, over a grid of sizes and kinds of data."""
