"""Talking to models: pydantic-ai's `Model` classes over the providers' SDKs, with retries."""
