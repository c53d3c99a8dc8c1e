"""Masters and their copies: storing the one, and stamping a licensee's pattern into each of the others."""
