"""The ways to drive a session: `Harness` for programs, and `Interactive` for front ends."""
