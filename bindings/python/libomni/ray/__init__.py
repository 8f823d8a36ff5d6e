"""Batch jobs and serving on a Ray cluster. They need the extra: pip install "libomni[ray]"."""
