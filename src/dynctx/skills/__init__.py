"""Agent Skills: finding, checking and copying them."""
