"""The most that provision reads. Each is far above any real lab; docs/reliability.md states them."""

OUTPUT_MB = 64
