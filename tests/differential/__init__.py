"""Sends the same random commands to Cowbell and to a peer, and compares what comes back."""
