"""Our own files: journals, `$CTX`, quotas and trust."""
