"""What the model is sent, as plain data, and the ways to make it shorter."""
