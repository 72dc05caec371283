"""Compare what provision pins with what upstream serves. See docs/development/upstream.md."""
