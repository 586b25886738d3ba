"""Running commands: a shell that keeps its state, captures plain text and leaves no process behind."""
