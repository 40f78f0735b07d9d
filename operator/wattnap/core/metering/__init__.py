"""Learns each machine's watts from its meter, and shares them out among its pods."""
