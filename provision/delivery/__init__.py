"""Bring hosts their downloads over SSH, just before the change that would fetch them."""
