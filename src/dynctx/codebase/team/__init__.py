"""The team index, as a client has it: keys, the tree that is compared, and syncing."""
