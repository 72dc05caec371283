"""Graded exercises: their format, their checks, exams, and what a student has done so far."""
