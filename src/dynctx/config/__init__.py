"""Settings, our own folders, and the files that users write. It imports nothing, so `paths` loads quickly."""
