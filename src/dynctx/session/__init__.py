"""What tools and strategies work with: the project, `$CTX`, permissions and the stream of events."""
