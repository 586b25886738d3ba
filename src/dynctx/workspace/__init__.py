"""The user's files: reading, editing, ignore rules and project instructions."""
