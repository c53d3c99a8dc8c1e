"""Finding the files in a download: through folders and archives, by content, within limits."""
