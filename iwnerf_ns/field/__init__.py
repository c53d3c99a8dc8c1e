"""Hash grid, expandable MLP and volume rendering. Nothing here knows of keys."""
