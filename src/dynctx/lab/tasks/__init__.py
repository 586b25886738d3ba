"""Task sets: reading, mining, screening and locking them, and the tree that each task is run in."""
