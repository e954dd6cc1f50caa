"""Sends the same random commands to Cowbell and to Redis 7.0, and compares what comes back."""
