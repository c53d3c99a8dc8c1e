"""What a check found, as JSON, words, HTML and plots."""
