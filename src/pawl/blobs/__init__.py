"""Large outputs and artifacts, kept by their content in a folder or on S3. See `store.py`."""
