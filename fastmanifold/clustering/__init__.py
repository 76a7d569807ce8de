"""The steps of k-means: seeding, assigning points to centres, and Lloyd's iteration."""
