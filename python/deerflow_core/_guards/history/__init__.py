"""The repair of histories that providers would reject."""
