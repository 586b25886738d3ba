"""A local gateway that meters another agent's requests, and folds them as our own loop would."""
