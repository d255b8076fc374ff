"""Other layers and losses."""
