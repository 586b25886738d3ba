"""The three wire formats. Each module reads its messages as our parts, and writes pointers back into them."""
