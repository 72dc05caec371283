"""What a right cluster looks like, and how this one differs from it."""
