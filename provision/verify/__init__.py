"""Prove that a cluster works: wait for it to settle, then send real traffic."""
